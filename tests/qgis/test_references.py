"""The generated reference pages match the code."""

from tools.generate import format_algorithm_reference, format_python_reference
from tools.harness import CHECKOUT


def test_the_algorithm_reference_is_current(plugin):
    assert (CHECKOUT / "docs/algorithms.md").read_text(
        encoding="utf-8"
    ) == format_algorithm_reference(plugin.provider), "make generated"


def test_the_python_reference_is_current():
    page = (CHECKOUT / "docs/python-reference.md").read_text(encoding="utf-8")
    assert page == format_python_reference(), "make generated"
