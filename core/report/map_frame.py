"""The coordinate ticks and the scale bar of a map figure."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from ..io.crs import describe_crs
from ..raster.geodesy import CellMetrics
from ..raster.grid import Grid
from ..raster.preview import Preview


def add_map_frame(axes: Any, preview: Preview) -> None:
    """Add coordinates, the CRS name and a scale bar. The data coordinates remain pixels."""
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(True)
    if not (preview.grid and preview.grid.crs):
        return
    grid = preview.grid.crop_to(preview.window)
    _add_coordinate_ticks(axes, grid, preview.step)
    crs_name = describe_crs(grid.crs).name or ""
    is_unnamed = crs_name.startswith("un")  # "unknown" or "unnamed"
    axes.set_xlabel("" if is_unnamed else crs_name[:60], fontsize=7, parse_math=False)
    _add_scale_bar(axes, grid, preview.step)


def _add_coordinate_ticks(axes: Any, grid: Grid, cells_per_pixel: int) -> None:
    left, cell_width, x_row, top, y_col, cell_height = grid.transform
    if x_row or y_col:  # the axes of a rotated grid are not coordinate axes
        return
    suffix = "\N{DEGREE SIGN}" if grid.geographic else ""
    for axis, origin, cell_size, cell_count in (
        (axes.xaxis, left, cell_width, grid.width),
        (axes.yaxis, top, cell_height, grid.height),
    ):
        low, high = sorted((origin, origin + cell_size * cell_count))
        ticks = [tick for tick in MaxNLocator(3).tick_values(low, high) if low <= tick <= high]
        positions = (np.array(ticks) - origin) / cell_size / cells_per_pixel - 0.5
        axis.set_ticks(positions, [f"{tick:.9g}{suffix}" for tick in ticks], fontsize=7)
    for label in axes.get_yticklabels():
        label.set(rotation=90, va="center")


def _add_scale_bar(axes: Any, grid: Grid, cells_per_pixel: int) -> None:
    """Add a bar of 1, 2 or 5 times a power of ten metres, up to a quarter of the map's width."""
    cell_metres = CellMetrics(grid).width  # at the centre of the grid
    max_metres = cell_metres * grid.width / 4
    power = 10 ** np.floor(np.log10(max_metres))
    metres = power * max(digit for digit in (1, 2, 5) if digit * power <= max_metres)
    text = f"{metres / 1000:g} km" if metres >= 1000 else f"{metres:g} m"
    bar = AnchoredSizeBar(
        axes.transData,
        metres / cell_metres / cells_per_pixel,
        text,
        "lower left",
        pad=0.3,
        borderpad=0.5,
        fontproperties={"size": 7},
    )
    bar.patch.set(alpha=0.85, linewidth=0)
    axes.add_artist(bar)
