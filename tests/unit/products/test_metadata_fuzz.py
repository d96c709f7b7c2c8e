"""Damaged and huge metadata of products gives a short error, or a plausible scaling."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from landgrain.core import InputError
from landgrain.core.products.metadata import LANDSAT_METADATA, SENTINEL_METADATA, read_product
from tests.support.subprocesses import run_python

INVALID_VALUES = [
    "",
    "nan",
    "inf",
    "0",
    "-1",
    "1e999",
    "9" * 5000,
    "\0",
    "<",
    '"',
    "L1",
    "2024-13-45",
    "é",
]
PARSED_VALUE_PATTERN = (
    r"(?:LEVEL|_ID|ACQUIRED|BAND_\d|_URI|_TIME|_VALUE|OFFSET)\b[^>=:\n]*[>=:][ \"]*([^\"<\s,]+)"
)


@pytest.fixture(scope="module")
def files(data):
    """Return the sorted paths of the Landsat and Sentinel-2 metadata files in the test data."""
    patterns = LANDSAT_METADATA, SENTINEL_METADATA
    paths = (data / "products").rglob("*")
    return sorted(
        path for path in paths if any(pattern.fullmatch(path.name) for pattern in patterns)
    )


@settings(max_examples=400)
@given(st.data())
def test_damaged_metadata_raises_or_gives_a_plausible_scaling(files, tmp_path, data):
    original = data.draw(st.sampled_from(files))
    text = original.read_text(encoding="utf-8")
    start, end = data.draw(
        st.sampled_from([match.span(1) for match in re.finditer(PARSED_VALUE_PATTERN, text)])
    )
    remainder = text[end:] if data.draw(st.integers(0, 4)) else ""
    path = tmp_path / original.name
    path.write_text(
        text[:start] + data.draw(st.sampled_from(INVALID_VALUES)) + remainder, encoding="utf-8"
    )
    try:
        product = read_product(path.as_posix())
    except InputError as error:
        assert len(str(error)) < 600
    else:
        assert all(
            0 < scale <= 1 and abs(offset) <= 1 for scale, offset in product.scalings.values()
        )


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("MTD_MSIL2A.xml", '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "DOCTYPE"),
        ("MTD_MSIL2A.xml", "<a><b></a>", "mismatched tag"),
        ("LC09_MTL.json", "[1]", "not a JSON object"),
        ("LC09_MTL.json", "[" * 1_000_000, ""),
    ],
    ids=["entity", "malformed", "array", "deeply_nested"],
)
def test_entities_and_malformed_documents_raise(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"is damaged: .*{cause}"):
        read_product((tmp_path / name).as_posix())


def test_huge_metadata_raises_within_memory_and_time_limits(tmp_path):
    fillers = [
        "PROCESSING_LEVEL ",
        " ",
        "=",
        'PRODUCT_URI unit="',
        '<BOA_ADD_OFFSET band_id="1',
        "9",
    ]
    for index, filler in enumerate(fillers):
        (directory := tmp_path / str(index)).mkdir()
        for name in ("LC09_MTL.txt", "MTD_MSIL2A.xml"):
            (directory / name).write_text("PRODUCT_URI" + filler * (8_000_000 // len(filler)))
    outcomes = run_python(
        "import pathlib, resource\n"
        "from landgrain.core import InputError\n"
        "from landgrain.core.products.metadata import read_product\n"
        "mapped = int(open('/proc/self/statm').read().split()[0]) * resource.getpagesize()\n"
        "resource.setrlimit(resource.RLIMIT_AS, (mapped + 10**9,) * 2)\n"
        "resource.setrlimit(resource.RLIMIT_CPU, (120, 120))\n"
        f"for path in pathlib.Path({str(tmp_path)!r}).glob('*/*'):\n"
        "    try: print(read_product(path.as_posix()).is_level_2)\n"
        "    except InputError: print(False)"
    )
    assert outcomes.split() == ["False"] * 2 * len(fillers)
