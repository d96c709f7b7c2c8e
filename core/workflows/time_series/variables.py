"""Selection of the bands of one variable, by the tokens in band and layer names."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations

from ...errors import require
from .band_labels import VARIABLE_TOKEN, BandLabel, split_variable_tokens

DEFAULT_VARIABLE = "ndvi"

Key = tuple[str, ...]  # the name tokens that identify a band's variable, such as ("ndvi", "sd")


def select_variable_bands(
    labels: Sequence[BandLabel], dates: Sequence[str], variable: str | None, source_label: str
) -> list[int]:
    """Return the indices of the bands whose names match `variable`, such as "evi".

    If `variable` is empty, return all bands if they hold one variable, or else the NDVI bands.
    """
    # Give each undated band a unique placeholder date.
    dates = [date or str(index) for index, date in enumerate(dates)]
    name_keys, common_name_tokens = _find_keys([label.name for label in labels], dates)
    layer_keys, common_layer_tokens = _find_keys([label.layer_name for label in labels], dates)
    keys = [(*layer, *name) for layer, name in zip(layer_keys, name_keys, strict=True)]
    dates_by_key: dict[Key, set[str]] = defaultdict(set)
    for key, date in zip(keys, dates, strict=True):
        dates_by_key[key].add(date)
    if not variable and not _has_several_variables(dates_by_key):
        return list(range(len(labels)))

    common_tokens = (common_name_tokens | common_layer_tokens).difference(*keys)
    selected: set[Key] = set()
    for name in (variable or DEFAULT_VARIABLE).split(","):
        matches = _match_keys(set(split_variable_tokens(name)), dates_by_key, common_tokens)
        names = dict.fromkeys("_".join(key or sorted(common_tokens)) for key in dates_by_key)
        require(
            matches,
            f"{source_label[:150]} has bands of {', '.join(names)[:200] or 'no named variable'}, "
            "and a series is of one variable. Give its name as VARIABLE, or several names for it "
            "with commas between them.",
        )
        selected.update(matches)
    return [index for index, key in enumerate(keys) if key in selected]


def _find_keys(texts: Sequence[str], dates: Sequence[str]) -> tuple[list[Key], set[str]]:
    """Return the words that name the variable in each of `texts`, and the words that all share.

    `texts` are band or layer names, with their `dates`. Each gives a tuple such as ("ndvi", "sd"),
    without date or scene identifiers.
    """
    token_lists = list(map(split_variable_tokens, texts))
    common_tokens = set(token_lists[0]).intersection(*token_lists)
    dates_by_token = defaultdict(set)
    for tokens, date in zip(token_lists, dates, strict=True):
        for token in tokens:
            dates_by_token[token].add(date)
    # A token is part of a variable name if it is a known variable or occurs on several dates. Any
    # other token is assumed to be a scene identifier.
    variable_tokens = {
        token
        for token, token_dates in dates_by_token.items()
        if len(token_dates) > 1 or VARIABLE_TOKEN.fullmatch(token)
    } - common_tokens
    keys = [tuple(token for token in tokens if token in variable_tokens) for tokens in token_lists]
    return keys, common_tokens


def _has_several_variables(dates_by_key: Mapping[Key, set[str]]) -> bool:
    """Return whether the bands hold more than one variable, such as NDVI and EVI.

    `dates_by_key` maps the words of a band name to the dates on which they occur. It is True if
    they name different known variables, or if two names share at least half of their dates.
    """
    known_variables = {frozenset(filter(VARIABLE_TOKEN.fullmatch, key)) for key in dates_by_key}
    return len(known_variables - {frozenset()}) > 1 or any(
        2 * len(first & second) >= min(len(first), len(second))
        for first, second in combinations(dates_by_key.values(), 2)
    )


def _match_keys(
    tokens: set[str], dates_by_key: Mapping[Key, set[str]], common_tokens: set[str]
) -> Collection[Key]:
    """Return the band keys (tuples of name tokens) that match a requested variable name.

    A key matches if it and `common_tokens` together contain all `tokens` of that name. If the
    matches span several variables, only keys without extra tokens are returned: "ndvi" selects
    ("ndvi",) and not ("ndvi", "sd").
    """
    matches = {
        key: dates
        for key, dates in dates_by_key.items()
        if tokens and tokens <= common_tokens.union(key)
    }
    if _has_several_variables(matches):
        return [key for key in matches if tokens.issuperset(key)]
    return matches
