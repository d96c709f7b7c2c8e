"""Tile and block sizes that keep each task within its memory budget."""

from collections.abc import Sequence

from .grid import Window
from .source import Source

TILE_BYTES = 24 << 20  # memory budget of a task; larger arrays cause page faults on each allocation
MAX_TILE_COUNT = 2000  # above this count, `max_tile_side` no longer shrinks the tiles
MIN_TILE_SIDE = 16
SUBTILE_SIDE = 256


def choose_tile_side(parts: Sequence[Source]) -> int:
    """Return the tile side, in cells, for results that do not depend on the tiling."""
    return min(
        max(
            _shrink_side_to_limits(part, 512 if part.halo <= 128 else 1024, part.cell_bytes),
            part.min_tile_side,
        )
        for part in parts
    )


def choose_block_side(source: Source) -> int:
    """Return the block side, in cells, for sums and samples.

    It ignores the data type and layout of the bands, so that results do not depend on them.
    """
    return _shrink_side_to_limits(source, 512, 8 * len(source.names))


def split_for_cpu_cache(source: Source, window: Window) -> list[Window]:
    """Split `window` into subtiles that fit a core's cache, unless it fits or has a halo.

    Threads that work on larger arrays compete for the shared cache.
    """
    return [window] if source.halo or len(source.names) < 3 else window.split(SUBTILE_SIDE)


def _shrink_side_to_limits(source: Source, side: int, cell_bytes: int) -> int:
    """Halve the tile `side` until it meets `TILE_BYTES` and `source.max_tile_side`."""
    while side > MIN_TILE_SIDE and side * side * cell_bytes > TILE_BYTES:
        side //= 2
    while (
        side > max(source.max_tile_side, MIN_TILE_SIDE)
        and source.grid.window.cell_count < MAX_TILE_COUNT * side**2
    ):
        side //= 2
    return side


def estimate_task_bytes(source: Source, side: int) -> int:
    """Return the memory for reading one `side` x `side` tile of `source`, including its halo."""
    return side * side * source.cell_bytes + 32 * ((side + 2 * source.halo) ** 2 - side * side)
