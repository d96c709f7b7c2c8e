"""The outputs of `applymodel` for a model that cannot produce all of them."""

from tests.support.inputs.input_alignment import IMAGE, write_image  # noqa: F401


def test_temporary_applicability_output_is_skipped_for_a_model_without_one(
    run, write_image, tmp_path
):
    parameters = {"INPUT": [write_image("first", IMAGE)], "MODEL": tmp_path / "model.json"}
    run("kmeans", **parameters)
    assert "APPLICABILITY" not in run("applymodel", APPLICABILITY="TEMPORARY_OUTPUT", **parameters)
    assert "no area of" in run.get_error_message(
        "applymodel", APPLICABILITY=tmp_path / "a.tif", **parameters
    )
