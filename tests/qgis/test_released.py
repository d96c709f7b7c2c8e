"""Model files and parameters of earlier releases still work."""

import re

import numpy as np
import pytest

from tests.support.inputs.released import KINDS
from tools.files import read_band_names, read_raster, read_raster_info, write_raster


@pytest.mark.parametrize("kind", KINDS)
def test_models_of_an_earlier_release_reproduce_their_maps_with_or_without_band_names(
    run, shared, kind, tmp_path
):
    named_image, release_directory = (
        shared / "data/mongon/predictors.tif",
        shared / "released/0.1.0",
    )
    info = read_raster_info(named_image)
    georeference = info["geoTransform"], info["coordinateSystem"]["wkt"]
    for image in (
        named_image,
        write_raster(tmp_path / "bare.tif", read_raster(named_image), *georeference),
    ):
        output = run("applymodel", INPUT=[image], MODEL=release_directory / f"{kind}.json")[
            "OUTPUT"
        ]
        assert read_band_names(output) == read_band_names(release_directory / f"{kind}.tif")
        expected = read_raster(release_directory / f"{kind}.tif")
        np.testing.assert_allclose(read_raster(output), expected, 1e-5, 1e-4)


def test_interval_output_from_a_model_without_intervals_is_an_error(run, shared, tmp_path):
    parameters = {"INPUT": [shared / "data/mongon/predictors.tif"], "INTERVAL": tmp_path / "i.tif"}
    model = shared / "released/0.1.0/idw.json"
    assert "fit it again" in run.get_error_message("applymodel", MODEL=model, **parameters)


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_every_parameter_documented_in_the_previous_release_still_exists(plugin, shared, release):
    reference = (shared / "released" / release / "algorithms.md").read_text(encoding="utf-8")
    for section in reference.split("## landgrain:")[1:]:
        algorithm = plugin.provider.algorithm(section.split()[0])
        definitions = [*algorithm.parameterDefinitions(), *algorithm.outputDefinitions()]
        names = re.findall(r"^\| `(\w+)`", section, re.MULTILINE)
        assert names
        assert set(names) <= {definition.name() for definition in definitions}
