"""Text formatting for messages and reports."""

from collections.abc import Iterable
from itertools import islice

MAX_LISTED_ITEMS = 30


def format_list(
    items: Iterable[object], max_count: int = MAX_LISTED_ITEMS, max_length: int | None = None
) -> str:
    """Join `items` with commas, truncated so that a message stays short.

    At most `max_count` items are listed, and a trailing ", ..." marks the omission of the rest.
    `max_length` limits the number of characters of each item, not of the joined text.
    """
    leading_items = list(islice(items, max_count + 1))
    texts = [str(item)[:max_length] for item in leading_items[:max_count]]
    if len(leading_items) > max_count:
        texts.append("...")
    return ", ".join(texts)


def format_number(value: float | None) -> str:
    """Format `value` to three significant digits, or in full if it is an integer or over 1,000."""
    if value is None:
        return "\N{EN DASH}"
    if isinstance(value, int) or 1000 <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value:#.3g}".rstrip(".") if value else "0"


def format_level(level: float) -> str:
    """Format the probability `level` of an interval in percent: 0.975 gives "97.5%"."""
    return f"{100 * level:g}%"
