"""Loading model files: the registration of model kinds, and limits on oversized input."""

import pytest

from tests.support.subprocesses import run_python
from tools.harness import CHECKOUT


@pytest.mark.parametrize(
    ("name", "kind"), [("srpc", "srpc"), ("kmeans", "kmeans"), ("forest", "fitted")]
)
def test_each_model_type_loads_in_a_new_process_without_prior_workflow_imports(name, kind):
    path = CHECKOUT / f"tests/fixtures/format_2/{name}.json"
    output = run_python(
        "from landgrain.core import load_model\n"
        "assert not [module for module in sys.modules if '.core.workflows.' in module]\n"
        f"print(load_model({str(path)!r}).kind)"
    )
    assert output.strip() == kind


@pytest.mark.slow
def test_parsers_reject_huge_input_within_memory_and_time_limits(tmp_path):
    repeated_tokens = {
        "lists": "[],",
        "objects": "{},",
        "numbers": "0,",
        "texts": '"",',
        "digits": "9",
        "depth": "[",
    }
    for name, token in repeated_tokens.items():
        (tmp_path / name).write_text(
            '{"format":"landgrain-model","a":[' + token * (60_000_000 // len(token)) + "0]}"
        )
    with (tmp_path / "sparse").open("wb") as file:
        file.truncate(10**10)
    error_messages = run_python(
        "import pathlib, resource\n"
        "from landgrain.core import InputError, load_model\n"
        "from landgrain.core.workflows.cover_fraction.settings import parse_class_ranges\n"
        "mapped = int(open('/proc/self/statm').read().split()[0]) * resource.getpagesize()\n"
        "resource.setrlimit(resource.RLIMIT_AS, (mapped + 10**9,) * 2)\n"
        "resource.setrlimit(resource.RLIMIT_CPU, (120, 120))\n"
        f"cases = [(load_model, path) for path in pathlib.Path({str(tmp_path)!r}).iterdir()]\n"
        "for parse, value in cases + [(parse_class_ranges, text * 10**6)"
        " for text in ('9', '1,', '-')]:\n"
        "    try: parse(value)\n"
        "    except InputError as error: print(error)"
    )
    assert len(error_messages.splitlines()) == len(repeated_tokens) + 4
