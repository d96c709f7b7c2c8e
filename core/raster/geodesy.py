"""The true sizes, areas and distances of grid cells in metres, for any CRS and its distortion."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from ..errors import require
from ..io.crs import GeodeticCrs, get_geodetic_crs, reproject_points
from .grid import Grid, Window

# Scales that differ by less than this fraction are treated as equal, so that equal offsets in
# cells give equal distances.
SCALE_TOLERANCE = 0.01
KNOT_COUNT = 65  # points per side of the coarse grid on which cell sizes are computed exactly
DISTORTION_CHECK_KNOT_COUNT = 9
# Indices into an array of cell metrics. On the ground a cell is a parallelogram. HEIGHT is the
# length of its side along a column, WIDTH is measured perpendicular to that side, and SKEW is the
# displacement along that side per metre of width.
HEIGHT, WIDTH, SKEW, AREA = range(4)


class GeocentricTransform:
    """Converts the pixel coordinates of a grid to geocentric (earth-centred) metres."""

    def __init__(self, grid: Grid, geodetic_crs: GeodeticCrs) -> None:
        self.grid = grid
        self.geodetic_crs = geodetic_crs

    @classmethod
    def from_grid(cls, grid: Grid) -> GeocentricTransform | None:
        """Return the transform for `grid`, or None if it has no CRS with an ellipsoid."""
        geodetic_crs = get_geodetic_crs(grid.crs) if grid.crs else None
        return cls(grid, geodetic_crs) if geodetic_crs else None

    def transform_points(self, rows: ArrayLike, cols: ArrayLike) -> np.ndarray:
        """Return (..., 3) geocentric coordinates, with NaN outside the domain of the CRS.

        The step from longitude and latitude is the formula of EPSG method 9602 at height 0. PROJ
        is not used for it, because it rejects latitudes beyond 90 degrees, which
        `compute_cell_sides` needs for a global grid whose first row is centred on the pole.
        """
        crs = self.geodetic_crs
        angles = reproject_points(*self.grid.to_map(rows, cols), self.grid.crs, crs.wkt)
        longitude, latitude = np.array(angles) * crs.radians_per_unit
        squared_axis_ratio = (crs.semi_minor_axis / crs.semi_major_axis) ** 2
        squared_eccentricity = 1 - squared_axis_ratio
        prime_vertical_radius = crs.semi_major_axis / np.sqrt(
            1 - squared_eccentricity * np.sin(latitude) ** 2
        )
        axis_distance = prime_vertical_radius * np.cos(latitude)
        x = axis_distance * np.cos(longitude)
        y = axis_distance * np.sin(longitude)
        z = prime_vertical_radius * squared_axis_ratio * np.sin(latitude)
        return np.stack([x, y, z], axis=-1)

    def compute_cell_sides(self, rows: ArrayLike, cols: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Return the (..., 3) vectors of one row step and one column step (central differences)."""
        below = self.transform_points(np.add(rows, 0.25), cols)
        above = self.transform_points(np.add(rows, -0.25), cols)
        right = self.transform_points(rows, np.add(cols, 0.25))
        left = self.transform_points(rows, np.add(cols, -0.25))
        return 2 * (below - above), 2 * (right - left)

    def compute_metric_lattice(self, knot_count: int) -> np.ndarray:
        """Return the cell height, width, skew and area at evenly spaced points of the grid.

        The shape is (4, `knot_count`, `knot_count`), from the first to the last row and column.
        """
        rows = np.linspace(0.5, self.grid.height - 0.5, knot_count)
        cols = np.linspace(0.5, self.grid.width - 0.5, knot_count)
        lattice = _compute_cell_metrics(*self.compute_cell_sides(rows[:, None], cols))
        # Lattice points outside the CRS's valid area, as in the corners of a world map, are NaN.
        # Fill them from the valid points.
        if np.isnan(lattice).any():
            _interpolate_nan_along_rows(lattice)
            _interpolate_nan_along_rows(lattice.swapaxes(1, 2))
        return lattice


def _interpolate_nan_along_rows(lattice: np.ndarray) -> None:
    """Replace NaN in place along the last axis: linearly, and by the nearest value at the ends."""
    for metric in lattice:
        for row in metric:
            valid_indices = np.flatnonzero(~np.isnan(row))
            if len(valid_indices):
                row[:] = np.interp(np.arange(len(row)), valid_indices, row[valid_indices])


def _compute_cell_metrics(row_step: np.ndarray, col_step: np.ndarray) -> np.ndarray:
    """Return the HEIGHT, WIDTH, SKEW and AREA of parallelograms with the given side vectors."""
    height = np.linalg.norm(row_step, axis=-1)
    with np.errstate(invalid="ignore"):
        shear = (row_step * col_step).sum(axis=-1) / height
        # The width has a lower bound, because a geographic cell at a pole has none.
        width = np.sqrt(np.maximum((col_step**2).sum(axis=-1) - shear**2, (1e-4 * height) ** 2))
        return np.array([height, width, shear / width, height * width])


def _compute_distortion(lattice: np.ndarray, reference_metrics: np.ndarray) -> np.ndarray:
    """Return the relative error of distances if all cells had the size `reference_metrics`.

    `lattice` holds the true cell sizes at regularly spaced points (knots).

    The shape is (3, knot, knot), for the errors due to height, width and skew.
    """
    log_scales = np.log(lattice[:SKEW] / reference_metrics[:SKEW, None, None])
    skew_error = (lattice[SKEW] - reference_metrics[SKEW]) / 2
    return abs(np.array([*log_scales, skew_error]))


def _is_square(height: float, width: float, skew: float) -> bool:
    """Return whether cells of this `height`, `width` and `skew` are square, within tolerance."""
    return bool(abs(height / width - 1) < 1e-12 and abs(skew) < SCALE_TOLERANCE)


def _may_be_in_degrees(grid: Grid) -> bool:
    """Return whether a grid has small cells and an extent within the range of degrees."""
    x, y = grid.to_map([0, grid.height], [0, grid.width])
    cell_width = np.hypot(grid.transform[1], grid.transform[4])
    has_corner_on_axis = not x.all() or not y.all()  # typical of local coordinates
    is_in_degree_range = abs(x).max() <= 360 and abs(y).max() <= 90
    return bool(cell_width < 0.1 and not has_corner_on_axis and is_in_degree_range)


def _locate_between_knots(indices: ArrayLike, cell_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the linear interpolation interval and fraction for each row or column in `indices`.

    The intervals lie between `KNOT_COUNT` points that are evenly spaced over `cell_count` cells.
    """
    relative_positions = np.clip(np.divide(indices, max(cell_count - 1, 1)), 0, 1 - 1e-12)
    knot_indices, fractions = np.divmod(relative_positions * (KNOT_COUNT - 1), 1)
    return knot_indices.astype(np.int64), fractions


class CellMetrics:
    """The sizes and areas of a grid's cells on the ground, in metres.

    Map units are used directly (`is_planar`) if the grid has no CRS, or if its projection is
    accurate to 1 percent over the whole grid, as UTM is. Otherwise cells are measured on the
    ellipsoid. `height` and `width` are those of the central cell.
    """

    def __init__(self, grid: Grid) -> None:
        require(
            grid.crs or not _may_be_in_degrees(grid),
            "The input raster has no CRS, and its coordinates can be degrees or metres, so areas "
            "and distances are unknown. Set its CRS, such as EPSG:4326, under Layer Properties > "
            "Source, or with Raster > Projections > Assign Projection.",
        )
        self.grid = grid
        _, x_per_col, x_per_row, _, y_per_col, y_per_row = np.multiply(grid.transform, grid.unit)
        self._central_metrics = _compute_cell_metrics(
            np.array([x_per_row, y_per_row]), np.array([x_per_col, y_per_col])
        )
        self._lattice = self._central_metrics[:, None, None]
        self._geocentric: GeocentricTransform | None = None
        if geocentric := GeocentricTransform.from_grid(grid):
            coarse_lattice = geocentric.compute_metric_lattice(DISTORTION_CHECK_KNOT_COUNT)
            # NaN compares as false, so a grid that is entirely outside its CRS stays planar.
            if (_compute_distortion(coarse_lattice, self._central_metrics) > SCALE_TOLERANCE).any():
                self._geocentric = geocentric
                self._lattice = geocentric.compute_metric_lattice(KNOT_COUNT)
                self._central_metrics = self._lattice[:, KNOT_COUNT // 2, KNOT_COUNT // 2]
        self.is_planar = self._geocentric is None
        self.height, self.width = self._central_metrics[:SKEW].tolist()
        self.min_side = float(self._lattice[:SKEW].min())
        distortion = _compute_distortion(self._lattice, self._central_metrics)
        self.is_uniform = bool((distortion < SCALE_TOLERANCE / 2).all())
        self._is_constant_along_rows = self.is_uniform or np.allclose(
            self._lattice, self._lattice[..., :1], atol=1e-4
        )
        self.is_square = self.is_uniform and _is_square(*self._central_metrics[:AREA])

    def _interpolate_metric(self, metric: int, rows: ArrayLike, cols: ArrayLike) -> np.ndarray:
        """Interpolate HEIGHT, WIDTH, SKEW or AREA bilinearly between the knots of the lattice."""
        knots = self._lattice[metric]
        if self.is_planar:
            return np.full(np.broadcast(rows, cols).shape, knots[0, 0])
        top, row_fraction = _locate_between_knots(rows, self.grid.height)
        left, col_fraction = _locate_between_knots(cols, self.grid.width)
        bottom, right = top + 1, left + 1
        upper = knots[top, left] * (1 - col_fraction) + knots[top, right] * col_fraction
        lower = knots[bottom, left] * (1 - col_fraction) + knots[bottom, right] * col_fraction
        return upper * (1 - row_fraction) + lower * row_fraction

    def _get_window_indices(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """Return broadcastable rows and columns, with one column if metrics vary only by row."""
        cols = [0] if self._is_constant_along_rows else range(window.col, window.right)
        rows = np.arange(window.row, window.bottom, dtype=np.int64)
        return rows[:, None], np.array(cols, np.int64)

    def compute_cell_sizes(self, window: Window) -> np.ndarray:
        """Return the height and width (metres) and skew of cells, quantized in 1 percent steps.

        The shape is (3, row, column), with a single column if the cells of each row are equal.
        """
        rows, cols = self._get_window_indices(window)
        if self.is_uniform:
            sizes = np.tile(self._central_metrics[:AREA, None, None], (1, window.height, 1))
        else:
            sizes = np.array(
                [self._interpolate_metric(metric, rows, cols) for metric in (HEIGHT, WIDTH, SKEW)]
            )
        central_sizes = self._central_metrics[:SKEW, None, None]
        scale_steps = np.rint(np.log(sizes[:SKEW] / central_sizes) / SCALE_TOLERANCE)
        sizes[:SKEW] = central_sizes * np.exp(scale_steps * SCALE_TOLERANCE)
        sizes[SKEW] = np.rint(sizes[SKEW] / (2 * SCALE_TOLERANCE)) * 2 * SCALE_TOLERANCE
        return sizes

    def compute_areas(self, rows: ArrayLike, cols: ArrayLike) -> np.ndarray:
        """Return the areas in square metres of the cells at `rows` and `cols`."""
        return self._interpolate_metric(AREA, rows, cols)

    def compute_window_areas(self, window: Window) -> np.ndarray:
        """Return the (row, column) cell areas of `window` in square metres, as a read-only view."""
        return np.broadcast_to(self.compute_areas(*self._get_window_indices(window)), window.shape)

    def compute_metric_points(self, rows: ArrayLike, cols: ArrayLike) -> np.ndarray:
        """Return points in metres whose Euclidean distances are distances on the ground.

        The shape is (n, 2) if the cells are uniform, and otherwise (n, 3), geocentric.
        """
        if self.is_uniform or not self._geocentric:
            return self.compute_planar_positions(rows, cols)
        return np.nan_to_num(self._geocentric.transform_points(rows, cols))

    def compute_planar_positions(self, rows: ArrayLike, cols: ArrayLike) -> np.ndarray:
        """Return (n, 2) metres from the grid's centre, in the row and the column direction.

        Distances on this plane are accurate to 1 percent within 1,500 km of the centre.
        """
        centre = self.grid.height / 2, self.grid.width / 2
        if self.is_uniform or not self._geocentric:
            row_metres = np.subtract(rows, centre[0]) * self.height
            col_metres = np.subtract(cols, centre[1]) * self.width
            skew = self._central_metrics[SKEW]
            return np.column_stack([row_metres + col_metres * skew, col_metres])
        # The azimuthal equidistant projection preserves directions and distances from the centre.
        geocentric = self._geocentric
        chords = np.nan_to_num(
            geocentric.transform_points(rows, cols) - geocentric.transform_points(*centre)
        )
        central_sides = np.nan_to_num(np.transpose(geocentric.compute_cell_sides(*centre)))
        tangent_axes, triangular_factor = np.linalg.qr(central_sides)
        tangent_points = chords @ (tangent_axes * np.sign(triangular_factor.diagonal()))
        diameter = 2 * geocentric.geodetic_crs.semi_major_axis
        arc_lengths = diameter * np.arcsin(np.minimum(np.linalg.norm(chords, axis=1) / diameter, 1))
        tangent_distances = np.maximum(np.hypot(*tangent_points.T), 1e-9)
        return tangent_points * (arc_lengths / tangent_distances)[:, None]
