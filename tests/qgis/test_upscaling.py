import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

from tests.support.inputs.upscaling import (
    compute_reference_idw,
    draw_random_cells,
    make_smooth_image,
    standardize_bands,
)
from tools.files import (
    make_box_wkt,
    read_band_names,
    read_raster,
    read_table,
    write_raster,
    write_vector,
)


def test_polygon_plot_counts_as_one_sample_in_idw_weights_and_in_cross_validation(run, tmp_path):
    image, values = make_smooth_image(0), np.arange(10.0) ** 2
    corners = [(5 * index, 5 * index + 3, 1 + index % 3) for index in range(10)]
    plots = write_vector(
        tmp_path / "p.gpkg",
        [make_box_wkt(top, left, top + side, left + side) for top, left, side in corners],
        y=values,
    )
    results = run(
        "upscaleplots",
        INPUT=[write_raster(tmp_path / "i.tif", image)],
        PLOTS=plots,
        FIELDS=["y"],
        CLUSTERS=1,
        POWER=2,
        FOLDS_BY="random",
        VALIDATION=tmp_path / "v.gpkg",
    )
    sample_rows = [
        (index, (top + row_offset) * 60 + left + column_offset, side**-2)
        for index, (top, left, side) in enumerate(corners)
        for row_offset in range(side)
        for column_offset in range(side)
    ]
    plot_indices, sample_indices, sample_weights = map(np.array, zip(*sample_rows, strict=True))
    cells, labels = standardize_bands(image), np.zeros(3600)
    expected = compute_reference_idw(
        cells, labels, sample_indices, values[plot_indices], 2, sample_weights
    )
    np.testing.assert_allclose(read_raster(results["OUTPUT"]).ravel(), expected, rtol=1e-4)
    rows = read_table(tmp_path / "v.gpkg")
    assert len(rows) == 10
    leave_one_out = compute_reference_idw(
        cells,
        labels,
        sample_indices,
        np.where(plot_indices == 2, np.nan, values[plot_indices]),
        2,
        sample_weights,
    )
    assert rows[2]["estimate"] == pytest.approx(
        leave_one_out[sample_indices[plot_indices == 2]].mean(), rel=1e-4
    )


def test_proposed_plots_fill_the_largest_gap_and_respect_min_spacing(run, tmp_path):
    image = np.random.default_rng(5).normal(size=(2, 60, 60))
    image[0, 45:] += 12
    image[1, 30, 30] = 80
    plots = [make_box_wkt(row, col, row + 1, col + 1) for row, col in draw_random_cells(5, 25, 28)]
    results = run(
        "representativeness",
        INPUT=[write_raster(tmp_path / "i.tif", image)],
        MIN_SPACING=150,
        PLOTS=write_vector(tmp_path / "p.gpkg", plots),
        PROPOSED=tmp_path / "new.gpkg",
        REPORT=tmp_path / "r.html",
    )
    assert read_band_names(results["OUTPUT"]) == ["distance", "index", "inside"]
    rows = read_table(tmp_path / "new.gpkg")
    assert [(row["kind"], row["rank"]) for row in rows] == [
        (kind, index + 1) for kind in ("gap", "check") for index in range(6)
    ]
    x, y = np.array([row["shape"][7:-1].split() for row in rows], float).T
    cells = np.column_stack([7_300_000 - y, x - 300_000]).astype(int) // 30
    assert cells[0, 0] >= 45
    assert [30, 30] not in cells.tolist()
    assert read_raster(results["OUTPUT"])[2, cells[6:, 0], cells[6:, 1]].all()
    assert min(pdist(cells).min(), cdist(cells, draw_random_cells(5, 25, 28)).min()) >= 5
