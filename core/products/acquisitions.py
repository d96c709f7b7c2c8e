"""Count each acquisition once, and give the scenes of one overpass one date."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from datetime import date, timedelta

from ..feedback import Feedback
from .metadata import Product
from .names import LANDSAT_PRODUCT, SENTINEL_PRODUCT

# Both missions pass in the local morning, so overpasses on different days are about 24 hours apart.
MAX_SAME_DAY_INTERVAL = timedelta(hours=15)


def drop_superseded(products: Iterable[Product], feedback: Feedback) -> list[Product]:
    """Return `products` without the scenes of which a reprocessed, newer version is present."""
    unique_products = {(product.date, product.name): product for product in products}
    latest_products: list[Product] = []
    for product in sorted(unique_products.values(), key=_get_version, reverse=True):
        if newer := next(
            (other for other in latest_products if _is_same_acquisition(other, product)), None
        ):
            feedback.info(f"{product.name} is skipped: {newer.name} is a later processing of it.")
        else:
            latest_products.append(product)
    return latest_products


def _get_version(product: Product) -> tuple[str, str]:
    """Return a sort key that is larger for a later processing of the same acquisition.

    Sentinel-2 names already sort by processing baseline, and then by processing date.
    """
    match = LANDSAT_PRODUCT.fullmatch(product.name)
    return match["processed"] if match else "", product.name


def _is_same_acquisition(newer: Product, older: Product) -> bool:
    """Return whether two products are versions of the same Landsat scene or Sentinel-2 tile.

    The caller has already ordered them by processing date.
    """
    first, second = (LANDSAT_PRODUCT.fullmatch(product.name) for product in (newer, older))
    if first and second:
        keys = ("satellite", "location", "acquired")
        return newer.is_level_2 == older.is_level_2 and first.group(*keys) == second.group(*keys)
    first, second = (SENTINEL_PRODUCT.fullmatch(product.name) for product in (newer, older))
    if first and second:
        keys = ("satellite", "tile", "sensed")
        # A tile on the border of two datastrips comes as two products, each with a part of it.
        is_other_part = (
            first["baseline"] == second["baseline"] and newer.datastrip != older.datastrip
        )
        return first.group(*keys) == second.group(*keys) and not is_other_part
    return False


def assign_dates(products: Iterable[Product]) -> list[Product]:
    """Sort `products` by time, and give those of one local day the UTC date of the first."""
    dated_products: list[Product] = []
    first: Product | None = None
    day = date.min
    for product in sorted(
        products, key=lambda product: (product.date, str(product.time), product.name)
    ):
        if first is None or not _is_same_day(first, product):
            # Near midnight UTC, two local days can start on one UTC date. The second then gets the
            # next date, so that they stay distinct.
            first = product
            day = max(date.fromisoformat(product.date), day + timedelta(days=1))
        dated_products.append(replace(product, date=day.isoformat()))
    return dated_products


def _is_same_day(earlier: Product, later: Product) -> bool:
    """Return whether two scenes were acquired on one local day, which may span two UTC dates."""
    if earlier.time and later.time:
        return later.time - earlier.time <= MAX_SAME_DAY_INTERVAL
    day_count = (date.fromisoformat(later.date) - date.fromisoformat(earlier.date)).days
    first, second = (LANDSAT_PRODUCT.fullmatch(product.name) for product in (earlier, later))
    if day_count == 1 and first and second and first["satellite"] == second["satellite"]:
        # A satellite returns to a path after 16 days, so another row of that path is the same pass.
        is_same_path = first["location"][:3] == second["location"][:3]
        return is_same_path and first["location"] != second["location"]
    return day_count == 0
