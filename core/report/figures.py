"""Figures for reports. They use Matplotlib's `Figure` directly, because pyplot is global state."""

from __future__ import annotations

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ..feedback import raise_if_cancelled
from ..palettes import ACCENT_COLOUR, GREY, PRIMARY_COLOUR, VIRIDIS, choose_class_colours
from ..raster.preview import Preview, compute_display_range
from .map_frame import add_map_frame
from .page import Picture

SCREEN_DPI = 96
DPI = 200
MAP_WIDTH = 4.7  # inches: two side by side fill the page
MAX_PLOTTED_POINTS = 4000
MARKERS = ("o", "^", "s", "D", "v")


def format_label(text: str, max_length: int = 44) -> str:
    """Truncate user-supplied `text`, and escape it so that Matplotlib does not parse mathtext."""
    if len(text) > max_length:
        text = text[: max_length - 1] + "\N{HORIZONTAL ELLIPSIS}"
    return text.replace("$", r"\$")


class Chart:
    """A figure with one set of axes. `width` and `height` are in inches."""

    def __init__(self, title: str, width: float = 3.1, height: float = 2.9) -> None:
        raise_if_cancelled()
        self.title = title
        self.figure = Figure((width, height), layout="constrained")
        self.axes = self.figure.subplots()
        self.axes.set_title(format_label(title, int(width * 11)), fontsize=10)
        self.axes.tick_params(labelsize=8)
        self.axes.spines[["top", "right"]].set_visible(False)

    def set_axis_labels(self, x: str, y: str = "") -> None:
        self.axes.set_xlabel(format_label(x), fontsize=9)
        self.axes.set_ylabel(format_label(y), fontsize=9)

    def add_legend(self, *handles: Any, columns: int = 4) -> None:
        """Add a legend below the axes, of `handles` or else of every labelled artist."""
        options = {"handles": handles} if handles else {}
        legend = self.figure.legend(
            loc="lower center", ncols=columns, fontsize=8, frameon=False, **options
        )
        # Matplotlib 3.6, which Ubuntu 24.04 ships, lacks loc="outside lower center".
        legend_top = legend.get_window_extent().y1 / self.figure.bbox.height
        self.figure.set_layout_engine("constrained", rect=(0, legend_top, 1, 1 - legend_top))

    def add_colour_bar(self, image: Any, unit: str = "") -> None:
        bar = self.figure.colorbar(image, shrink=0.8)
        bar.ax.tick_params(labelsize=8)
        bar.set_label(format_label(unit), fontsize=8)

    def to_picture(self) -> Picture:
        """Render the figure as a base64 PNG for an HTML report."""
        png = io.BytesIO()
        self.figure.savefig(
            png,
            format="png",
            dpi=DPI,
            metadata={"Software": None},
            pil_kwargs={"compress_level": 3},
        )
        width = round(self.figure.get_figwidth() * SCREEN_DPI)
        return Picture(self.title, base64.b64encode(png.getvalue()).decode(), width)


def _create_map_chart(title: str, preview: Preview, width: float) -> Chart:
    """Return an empty chart, `width` inches wide, with the shape and coordinates of `preview`."""
    rows, cols = preview.cells.shape[1:]
    chart = Chart(title, width, float(np.clip(0.75 * width * rows / cols, 1.2, 5)) + 0.8)
    add_map_frame(chart.axes, preview)
    return chart


def _plot_points(chart: Chart, preview: Preview, points: Mapping[str, np.ndarray]) -> list[Any]:
    """Plot named sets of (n, 2) rows and columns on a map, and return the legend handles."""
    handles = []
    chart.axes.set_autoscale_on(False)
    for (name, cells), marker, colour in zip(
        points.items(), MARKERS, ("white", ACCENT_COLOUR, "#56b4e9"), strict=False
    ):
        if len(cells):
            rows, cols = preview.to_pixels(cells[:MAX_PLOTTED_POINTS]).T
            # Small markers get no outline, which would hide their colour.
            size, outline = (22, 0.5) if len(cells) < 300 else (3, 0)
            style: dict[str, Any] = {
                "marker": marker,
                "c": colour if outline else ACCENT_COLOUR,
                "edgecolors": "black",
                "linewidths": outline,
            }
            handles.append(chart.axes.scatter(cols, rows, size, label=format_label(name), **style))
    return handles


def plot_map(
    title: str,
    preview: Preview,
    band: int = 0,
    colours: Sequence[str] = VIRIDIS,
    limits: tuple[float, float] | None = None,
    points: Mapping[str, np.ndarray] | None = None,
    width: float = MAP_WIDTH,
    unit: str = "",
) -> Picture:
    """Plot one band of `preview` with a colour ramp, and any named sets of `points`."""
    chart = _create_map_chart(title, preview, width)
    values = preview.cells[band]
    low, high = limits or compute_display_range(values)
    ramp = LinearSegmentedColormap.from_list("ramp", list(colours))
    chart.add_colour_bar(
        chart.axes.imshow(values, ramp, vmin=low, vmax=high, interpolation="nearest"), unit
    )
    if handles := _plot_points(chart, preview, points or {}):
        chart.add_legend(*handles)
    return chart.to_picture()


def plot_class_map(
    title: str,
    preview: Preview,
    classes: Mapping[str, str],
    band: int = 0,
    first: int = 1,
    points: Mapping[str, np.ndarray] | None = None,
    width: float = MAP_WIDTH,
) -> Picture:
    """Plot a class raster. `classes` maps labels to colours, in order of code from `first`."""
    chart = _create_map_chart(title, preview, width)
    limits: dict[str, Any] = {"vmin": first - 0.5, "vmax": first + len(classes) - 0.5}
    chart.axes.imshow(
        preview.cells[band],
        ListedColormap(list(classes.values())),
        interpolation="nearest",
        **limits,
    )
    handles = [
        Patch(color=colour, label=format_label(label, 20))
        for label, colour in classes.items()
        if len(classes) <= 10
    ]
    if handles := handles + _plot_points(chart, preview, points or {}):
        chart.add_legend(*handles, columns=6 if max(map(len, classes)) < 4 else 3)
    return chart.to_picture()


def plot_composite_map(
    title: str, preview: Preview, limits: Sequence[tuple[float, float]]
) -> Picture:
    """Plot the first three bands as red, green and blue, each stretched between its `limits`."""
    chart = _create_map_chart(title, preview, MAP_WIDTH)
    low, high = np.transpose(limits)
    channels = ((np.moveaxis(preview.cells[:3], 0, -1) - low) / (high - low)).clip(0, 1)
    opacity = ~np.isnan(channels[..., 0])
    chart.axes.imshow(np.dstack([np.nan_to_num(channels), opacity]), interpolation="nearest")
    return chart.to_picture()


def plot_cluster_map(preview: Preview, count: int, width: float = MAP_WIDTH) -> Picture:
    """Plot a raster of the cluster numbers 1 to `count`, with one colour each."""
    classes = {str(number): colour for number, colour in enumerate(choose_class_colours(count), 1)}
    return plot_class_map("Clusters", preview, classes, width=width)


def plot_observed_vs_predicted(
    title: str,
    observed: np.ndarray,
    estimated: np.ndarray,
    line: tuple[float, float] | None = None,
    unit: str = "",
    prediction_label: str = "cross-validated prediction",
) -> Picture:
    """Plot predictions against observations, with the 1:1 line.

    `line` is the (slope, intercept) of an additional regression line.
    """
    chart = Chart(title)
    sample = np.random.default_rng(0).permutation(len(observed))[:MAX_PLOTTED_POINTS]
    is_dense = len(observed) > 500
    chart.axes.scatter(
        observed[sample],
        estimated[sample],
        5 if is_dense else 16,
        PRIMARY_COLOUR,
        alpha=0.25 if is_dense else 0.75,
        linewidths=0,
    )
    limits = np.array(compute_display_range(np.concatenate([observed, estimated]), (0, 100)))
    chart.axes.plot(limits, limits, color=GREY, linewidth=1, linestyle="--")
    if line:
        chart.axes.plot(limits, line[0] * limits + line[1], color=ACCENT_COLOUR, linewidth=1.4)
    suffix = f" ({unit})" if unit else ""
    chart.set_axis_labels(f"observed{suffix}", f"{prediction_label}{suffix}")
    return chart.to_picture()


def plot_lines(
    title: str,
    x: Sequence[float] | Sequence[str],
    series: Mapping[str, Sequence[float] | np.ndarray],
    labels: tuple[str, str],
    width: float = 4.7,
) -> Picture:
    """Plot one line per entry of `series` against `x`. `labels` are the x and y axis titles."""
    chart = Chart(title, width, 3.1)
    is_categorical = isinstance(x[0], str)
    positions = np.arange(len(x)) if is_categorical else np.array(x)
    for index, ((name, values), colour) in enumerate(
        zip(series.items(), choose_class_colours(len(series)), strict=True)
    ):
        marker = MARKERS[index % len(MARKERS)] if len(x) <= 15 else ""
        chart.axes.plot(
            positions,
            values,
            color=colour,
            marker=marker,
            markersize=4,
            label=format_label(name, 24),
        )
    step = -(-len(x) // 16)
    ticks = [format_label(tick, 14) if isinstance(tick, str) else f"{tick:g}" for tick in x[::step]]
    rotation, alignment = (35, "right") if is_categorical else (0, "center")
    chart.axes.set_xticks(positions[::step], ticks, rotation=rotation, ha=alignment)
    chart.set_axis_labels(*labels)
    if 1 < len(series) <= 10:
        chart.add_legend(columns=5 if len(next(iter(series))) > 2 else 6)
    return chart.to_picture()


def plot_bars(title: str, names: Sequence[str], values: np.ndarray, label: str) -> Picture:
    """Plot a horizontal bar for each of `names`. `label` is the title of the value axis."""
    chart = Chart(title, 4.7, 0.9 + 0.2 * len(names))
    chart.axes.barh(
        -np.arange(len(names)),
        values,
        color=PRIMARY_COLOUR,
        tick_label=[format_label(name, 28) for name in names],
    )
    chart.set_axis_labels(label)
    return chart.to_picture()


def plot_intervals(
    title: str,
    names: Sequence[str],
    estimates: Sequence[np.ndarray],
    label: str,
    reference: float | None = None,
) -> Picture:
    """Plot a point and an interval per name. `estimates` is (values, lower, upper bounds).

    A vertical line marks the value `reference`, such as 0 for no change.
    """
    values, lower, upper = estimates
    chart = Chart(title, 4.7, 0.9 + 0.2 * len(names))
    rows = -np.arange(len(names))
    if reference is not None:
        chart.axes.axvline(reference, color="grey", linewidth=0.8)
    chart.axes.hlines(rows, lower, upper, PRIMARY_COLOUR)
    chart.axes.scatter(values, rows, 16, PRIMARY_COLOUR)
    chart.axes.set_yticks(rows, [format_label(name, 28) for name in names])
    chart.set_axis_labels(label)
    return chart.to_picture()


def plot_histogram(title: str, values: np.ndarray, limit: float, label: str) -> Picture:
    """Plot a histogram of cell `values` in percent of the area, with a vertical line at `limit`."""
    chart = Chart(title, 4.7, 2.7)
    upper_edge = max(float(np.quantile(values, 0.995)), 1.2 * limit) or 1
    weights = np.full(len(values), 100 / len(values))
    chart.axes.hist(
        np.minimum(values, upper_edge),
        50,
        range=(0, upper_edge),
        weights=weights,
        color=PRIMARY_COLOUR,
    )
    chart.axes.axvline(limit, color=ACCENT_COLOUR)
    chart.set_axis_labels(label, "percent of the area")
    return chart.to_picture()


def plot_heat_map(
    title: str, matrix: np.ndarray, names: Sequence[str], labels: tuple[str, str]
) -> Picture:
    """Plot a square `matrix` whose rows and columns are `names`. `labels` are the axis titles."""
    chart = Chart(title, 4.7, 4.1)
    ramp = LinearSegmentedColormap.from_list("ramp", list(VIRIDIS))
    chart.add_colour_bar(chart.axes.imshow(matrix, ramp, vmin=0, interpolation="nearest"))
    step = -(-len(names) // 20)
    for axis in (chart.axes.xaxis, chart.axes.yaxis):
        axis.set_ticks(
            range(0, len(names), step),
            [format_label(name, 8) for name in names[::step]],
            fontsize=7,
        )
    chart.set_axis_labels(*labels)
    return chart.to_picture()
