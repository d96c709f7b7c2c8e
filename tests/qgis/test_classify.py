import html

import numpy as np
import pytest
from osgeo import gdal

from tests.support.inputs.classify import CELLS, IMAGE, TRUTH
from tools.files import (
    make_box_wkt,
    make_point_wkts,
    read_band_names,
    read_raster,
    read_table,
    write_raster,
    write_vector,
)

NAMES = np.array(["<b>grass", "scrub", "école"])


def test_text_class_labels_appear_in_every_output(run, tmp_path):
    labels = NAMES[TRUTH[tuple(CELLS.T)]].tolist()
    suffixes = {
        "PROBABILITY": "tif",
        "SCORES": "csv",
        "VALIDATION": "gpkg",
        "MODEL": "json",
        "REPORT": "html",
    }
    outputs = {name: tmp_path / f"{name}.{suffix}" for name, suffix in suffixes.items()}
    image = write_raster(tmp_path / "image.tif", IMAGE)
    training = write_vector(
        tmp_path / "t.gpkg", make_point_wkts(*CELLS.T), kind=[*labels[:-1], None]
    )
    results = run("classify", INPUT=[image], TRAINING=training, CLASS_FIELD="kind", **outputs)
    (class_codes,), probabilities = (
        read_raster(results["OUTPUT"]),
        read_raster(outputs["PROBABILITY"]),
    )
    assert np.mean(class_codes == TRUTH + 1) == pytest.approx(results["ACCURACY"], abs=0.05)
    assert results["ACCURACY"] > 0.85
    with gdal.Open(results["OUTPUT"]) as dataset:
        assert len(dataset.GetFileList()) == 2  # this call also loads the .aux.xml file
        assert dataset.GetRasterBand(1).GetCategoryNames() == ["", *NAMES]
    assert read_band_names(outputs["PROBABILITY"]) == list(NAMES)
    np.testing.assert_allclose(probabilities.sum(axis=0), 1, rtol=1e-5)
    np.testing.assert_array_equal(probabilities.argmax(axis=0) + 1, class_codes)

    label_pairs = np.array(
        [(row["observed"], row["estimate"]) for row in read_table(outputs["VALIDATION"])]
    )
    assert len(label_pairs) == 199
    for row in read_table(outputs["SCORES"]):
        is_observed, is_predicted = (label_pairs == row["class"]).T
        assert float(row["producers_accuracy"]) == pytest.approx(is_predicted[is_observed].mean())
        assert float(row["users_accuracy"]) == pytest.approx(is_observed[is_predicted].mean())
    page = outputs["REPORT"].read_text(encoding="utf-8")
    assert "<b>grass" not in page
    assert "Confusion matrix" in html.unescape(page)
    np.testing.assert_array_equal(
        run.read_output("applymodel", INPUT=[image], MODEL=outputs["MODEL"])[0], class_codes
    )


def test_folds_keep_polygons_whole_so_random_labels_score_at_chance_level(run, tmp_path):
    corners = 10 * np.column_stack(np.divmod(np.arange(64), 8))
    shapes = [make_box_wkt(row, col, row + 4, col + 4) for row, col in corners]
    training = write_vector(
        tmp_path / "t.gpkg", shapes, kind=np.random.default_rng(1).integers(1, 5, 64).tolist()
    )
    image = write_raster(tmp_path / "image.tif", IMAGE)
    assert run("classify", INPUT=[image], TRAINING=training, CLASS_FIELD="kind")["ACCURACY"] < 0.4
