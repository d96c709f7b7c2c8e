import csv
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from landgrain.core import glcm_textures, polygon_textures
from landgrain.core.texture import regions
from landgrain.core.texture.settings import MEASURES, RUN_MEASURES
from landgrain.core.workflows.polygon_textures import workflow as polygons
from tests.support import texture_oracle as oracle
from tests.support.strategies import directions, level_images, seeds

BITS = 1 / np.log(2)
# Maps an IBSI feature to (measure, factor, shift), where feature = measure * factor + shift.
# IBSI's grey levels start at 1, and its entropies are in bits.
IBSI = {
    "cm_joint_max": ("max_probability", 1, 0),
    "cm_joint_avg": ("mean", 1, 1),
    "cm_joint_var": ("variance", 1, 0),
    "cm_joint_entr": ("entropy", BITS, 0),
    "cm_diff_avg": ("dissimilarity", 1, 0),
    "cm_diff_var": ("difference_variance", 1, 0),
    "cm_diff_entr": ("difference_entropy", BITS, 0),
    "cm_sum_avg": ("sum_average", 1, 2),
    "cm_sum_var": ("sum_variance", 1, 0),
    "cm_sum_entr": ("sum_entropy", BITS, 0),
    "cm_energy": ("asm", 1, 0),
    "cm_contrast": ("contrast", 1, 0),
    "cm_dissimilarity": ("dissimilarity", 1, 0),
    "cm_inv_diff_mom": ("homogeneity", 1, 0),
    "cm_corr": ("correlation", 1, 0),
    "cm_clust_tend": ("sum_variance", 1, 0),
    "cm_clust_shade": ("cluster_shade", 1, 0),
    "cm_clust_prom": ("cluster_prominence", 1, 0),
    "cm_info_corr_1": ("imc1", 1, 0),
    "cm_info_corr_2": ("imc2", 1, 0),
} | {
    f"rlm_{feature}": (measure, 1, 0)
    for feature, measure in zip(
        "sre lre lgre hgre srlge srhge lrlge lrhge glnu rlnu r_perc".split(),  # noqa: SIM905
        RUN_MEASURES,
        strict=True,
    )
}


def get_measure_array(table):
    """Return the texture measures of `table`, with shape (polygons, measures)."""
    return np.array([table[name] for name in list(table.columns)[1:]]).T


@pytest.mark.parametrize("region", ["polygon", "window"])
@pytest.mark.parametrize(
    ("aggregation", "combine"),
    [("2D, averaged", "separate"), ("2D, averaged", "average"), ("2D, slice-merged", "pooled")],
)
def test_textures_match_the_reference_values_of_the_ibsi_digital_phantom(
    shared, region, aggregation, combine
):
    directory = shared / "reference/ibsi"
    phantom, mask = (
        np.array(json.loads((directory / f"{name}.json").read_text()))
        for name in ("phantom", "mask")
    )
    settings = {"measures": MEASURES, "levels": 9, "quantize": "none", "combine": combine}
    slices = []
    for levels, inside in zip(phantom - 1, mask, strict=True):
        if region == "polygon":
            table = polygon_textures(levels, inside, **settings)
            slices.append(get_measure_array(table)[0])
            names = list(table.columns)[1:]
        else:
            actual = glcm_textures(
                np.where(inside, levels, np.nan), window=9, min_valid=0, **settings
            )
            slices.append(np.asarray(actual)[:, 1, 1])
            names = actual.names
    values_by_name = dict(zip(names, np.transpose(slices), strict=True))
    with (directory / "values.csv").open() as file:
        rows = [
            row
            for row in csv.DictReader(file)
            if row["aggregation"] == aggregation and row["feature"] in IBSI
        ]
    assert len(rows) == len(IBSI)
    for row in rows:
        measure, factor, shift = IBSI[row["feature"]]
        suffixes = ["_0", "_45", "_90", "_135"] if combine == "separate" else [""]
        values = np.array([values_by_name[f"b1_{measure}{suffix}"] for suffix in suffixes])
        # Converting imc2 from nats to bits is nonlinear, so it cannot be applied to a value that
        # is already averaged over directions.
        if measure == "imc2":
            if combine == "average":
                continue
            values = np.sqrt(1 - (1 - values**2) ** BITS)
        expected = pytest.approx(float(row["value"]), abs=float(row["tolerance"]) + 1e-6)
        assert values.mean() * factor + shift == expected, row["name"]


def compute_expected_measures(
    image, mask, levels, measures, distance, directions, combine, convention
):
    """Return brute-force texture measures of `image` in `mask`, or NaN without cell pairs."""
    grey_levels = oracle.get_valid_cells(np.where(mask, image, np.nan))
    counts = [
        oracle.count_pairs(
            grey_levels, set(grey_levels), direction, distance, levels, convention == "envi"
        )
        for direction in directions
    ]
    if not np.any(counts):
        return np.nan
    return oracle.compute_region_measures(
        grey_levels, image, set(grey_levels), counts, measures, directions, combine
    )


@pytest.mark.parametrize("block_size", [4, polygons.BLOCK_SIZE])
@given(st.data(), st.sampled_from([2, 5, 64]), directions, seeds)
def test_polygon_textures_equal_the_brute_force_reference_for_any_block_size(
    block_size, data, levels, directions, seed
):
    image, rng = data.draw(level_images(levels, 17)), np.random.default_rng(seed)
    masks = rng.random((4, *image.shape)) < np.reshape([1, 0.9, 0.4, 0.8], (4, 1, 1))
    masks[3, : len(image) // 2], masks[3, :, : image.shape[1] // 3] = False, False
    convention = data.draw(st.sampled_from(["symmetric", "symmetric", "envi"]))
    allowed = MEASURES[:10] if convention == "envi" else MEASURES
    measure_subsets = st.lists(st.sampled_from(allowed), min_size=1, unique=True)
    settings = {
        "levels": levels,
        "measures": data.draw(st.just(allowed) | measure_subsets),
        "distance": data.draw(st.sampled_from([1, 1, 2, 5])),
        "directions": directions,
        "combine": data.draw(st.sampled_from(["average", "pooled", "separate"])),
        "convention": convention,
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(polygons, "BLOCK_SIZE", block_size)
        patch.setattr(regions, "MAX_PENDING_FRAGMENTS", 10)
        table = polygon_textures(image, masks, quantize="none", **settings)
    assert table["cells"].tolist() == (masks & ~np.isnan(image)).sum(axis=(1, 2)).tolist()
    for actual, mask in zip(get_measure_array(table), masks, strict=True):
        oracle.assert_close(
            actual,
            np.broadcast_to(compute_expected_measures(image, mask, **settings), actual.shape),
        )


def test_textures_of_a_large_striped_polygon_equal_their_analytic_values_for_any_thread_count():
    stripes = np.tile([254, 255], (1500, 600))  # sums over these levels would overflow int64
    settings = {"levels": 256, "quantize": "none", "measures": MEASURES, "combine": "separate"}
    table, threaded_table = (
        polygon_textures(stripes, stripes > 0, threads=thread_count, **settings)
        for thread_count in (1, 3)
    )
    np.testing.assert_array_equal(get_measure_array(table), get_measure_array(threaded_table))
    expected = {
        "long_runs_90": 1500**2,
        "run_percentage_90": 1 / 1500,
        "long_runs_45": 1,
        "variance_90": 0.25,
        "correlation_0": -1,
        "entropy_0": np.log(2),
        "cluster_prominence_90": 1,
    }
    assert {name: table[f"b1_{name}"][0] for name in expected} == pytest.approx(expected, rel=1e-4)
