"""Colour-blind-safe palettes for layer styles and reports."""

import re
from collections.abc import Sequence

VIRIDIS = ("#440154", "#414487", "#2a788e", "#22a884", "#7ad151", "#fde725")
MAGMA = ("#000004", "#3b0f70", "#8c2981", "#de4968", "#fe9f6d", "#fcfdbf")
GREENS = ("#f7f4d8", "#c9e3a0", "#86c47a", "#3f9a5c", "#14693f", "#05361f")
_TOL_MUTED = (
    *("#332288", "#117733", "#44aa99", "#88ccee", "#ddcc77"),
    *("#cc6677", "#aa4499", "#882255", "#999933", "#bbbbbb"),
)
_LAND_COVER_PATTERNS = {
    "#44aa99": "wetland|marsh|swamp|mangrove",
    "#88ccee": "water|lake|river",
    "#117733": "forest|tree|wood",
    "#999933": "grass|herb|pasture|meadow",
    "#ddcc77": "crop|agri|arable|cultivat",
    "#cc6677": "built|urban|develop|artificial",
    "#bbbbbb": "bare|barren|rock|sediment",
}
PROXY_COLOURS = ("#e8e8e8", "#332288")  # no match, match
CHANGE_COLOURS = ("#8c510a", "#d8b365", "#f5f5f5", "#5ab4ac", "#01665e")  # from loss to gain
CHANGE_CLASS_STYLES = {
    -1: ("#d55e00", "loss"),
    0: ("#e8e8e8", "none"),
    1: ("#009e73", "gain"),
    2: ("#332288", "unknown"),
}
TREND_CLASS_STYLES = {
    -1: ("#d55e00", "falling"),
    0: ("#e8e8e8", "not significant"),
    1: ("#009e73", "rising"),
}
PRIMARY_COLOUR = "#2a788e"
ACCENT_COLOUR = "#d55e00"
GREY = "#8c8c8c"


def choose_class_colours(count: int) -> list[str]:
    """Return `count` colours: Paul Tol's muted palette, or a viridis ramp for more than 10.

    A ramp suits many classes because clusters are numbered from dark to bright.
    """
    if count <= len(_TOL_MUTED):
        return list(_TOL_MUTED[:count])
    stops = [bytes.fromhex(colour[1:]) for colour in VIRIDIS]
    colours = []
    for index in range(count):
        stop, fraction = divmod(index / count * (len(stops) - 1), 1)
        channels = zip(stops[int(stop)], stops[int(stop) + 1], strict=True)
        colours.append(
            "#" + bytes(round(start + (end - start) * fraction) for start, end in channels).hex()
        )
    return colours


def choose_land_cover_colours(names: Sequence[str]) -> list[str]:
    """Return a distinct colour per class: the conventional one where its name is recognized."""
    if len(names) > len(_TOL_MUTED):
        return choose_class_colours(len(names))
    colour_by_index: dict[int, str] = {}
    for colour, pattern in _LAND_COVER_PATTERNS.items():
        matches = (
            index for index, name in enumerate(names) if re.match(pattern, name, re.IGNORECASE)
        )
        if (first_match := next(matches, None)) is not None:
            colour_by_index[first_match] = colour
    # Use blues and greens last, since next to conventional colours they suggest water or forest.
    order = _TOL_MUTED[4:] + _TOL_MUTED[:4] if colour_by_index else _TOL_MUTED
    unused_colours = (colour for colour in order if colour not in colour_by_index.values())
    return [colour_by_index.get(index) or next(unused_colours) for index in range(len(names))]
