"""The kernels' cache on disk, on a small package that holds a copy of `core/jit.py`."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.subprocesses import run_python
from tools.harness import CHECKOUT

HELPER_TEMPLATE = "from .jit import compile_inline\n@compile_inline\ndef helper(): return {}\n"
CALL_SCRIPT = (
    "from small.main import answer; print(answer(), sum(answer.stats.cache_hits.values()))"
)


@pytest.fixture
def package(tmp_path):
    """The directory of a temporary Python package with one cached numba kernel, `answer`.

    The kernel returns the value of `helper()`, which is in another module.
    """
    directory = tmp_path / "small"
    directory.mkdir()
    for name in ("jit.py", "kernel_cache.py", "cache_directory.py"):
        shutil.copy(CHECKOUT / "core" / name, directory)
    (directory / "helpers.py").write_text(HELPER_TEMPLATE.format(1))
    (directory / "main.py").write_text(
        "from .jit import compile_kernel\nfrom .helpers import helper\n"
        "@compile_kernel\ndef answer(): return helper()\n"
    )
    return directory


def get_answer_and_hit_count(package, prelude="", **variables):
    """Call the kernel `answer` in a new process, and return (its value, numba cache hits).

    `prelude` is code to run first, and `variables` are extra environment variables.
    """
    environment = {
        name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"
    } | variables
    command = [sys.executable, "-B", "-c", prelude + CALL_SCRIPT]
    output = subprocess.check_output(command, cwd=package.parent, env=environment)
    return tuple(map(int, output.split()))


def test_only_an_edit_to_compiled_code_invalidates_the_cache(package):
    assert get_answer_and_hit_count(package) == (1, 0)
    (package / "report.py").write_text("TITLE = 'new'")
    assert get_answer_and_hit_count(package) == (1, 1)
    (package / "helpers.py").write_text(HELPER_TEMPLATE.format(2))
    assert get_answer_and_hit_count(package) == (2, 0)
    assert len(list(package.rglob("*.kernel"))) == 1


def test_an_edit_recompiles_only_the_kernels_that_depend_on_it(package):
    (package / "main.py").write_text(
        "from .jit import compile_kernel\nfrom .helpers import helper\n"
        "@compile_kernel\ndef answer(): return 7\n@compile_kernel\ndef other(): return helper()\n"
    )
    call_other = "from small.main import other; assert other() == {}\n"
    assert get_answer_and_hit_count(package, call_other.format(1)) == (7, 0)
    (package / "helpers.py").write_text(HELPER_TEMPLATE.format(2))
    main = package / "main.py"
    main.write_text("# A comment that moves every line.\n" + main.read_text() + "TITLE = 'new'\n")
    assert get_answer_and_hit_count(package, call_other.format(2)) == (7, 1)


@pytest.mark.parametrize(
    ("definition", "expression"),
    [
        ("VALUE = {}", "constants.VALUE"),
        ("VALUE = (0, ({}, 5))", "VALUE[1][0]"),
        ("VALUE = numpy.arange(2000).clip(0, {})", "VALUE[1000]"),
        ("VALUE = enum.IntEnum('VALUE', dict(FIRST={}))", "VALUE.FIRST.value"),
        ("@compile_inline\ndef VALUE(default={}): return default", "VALUE()"),
    ],
)
def test_a_constant_from_any_module_is_part_of_the_key(package, definition, expression):
    (package / "main.py").write_text(
        "from .jit import compile_kernel\nfrom . import constants\nfrom .constants import VALUE\n"
        f"@compile_kernel\ndef answer(): return {expression}\n"
    )
    for value, hit_count in ((1, 0), (2, 0), (2, 1)):
        imports = "import enum, numpy\nfrom .jit import compile_inline\n"
        (package / "constants.py").write_text(imports + definition.format(value))
        assert get_answer_and_hit_count(package) == (value, hit_count)


def test_reordering_the_fields_of_an_argument_recompiles(package):
    for fields, expected in (("low high", 1), ("high low", 2)):
        (package / "main.py").write_text(
            "import collections, functools\nfrom .jit import compile_kernel\n"
            f"Pair = collections.namedtuple('Pair', {fields!r})\n"
            "@compile_kernel\ndef get_low(pair): return pair.low\n"
            "answer = functools.partial(get_low, Pair(1, 2))\nanswer.stats = get_low.stats\n"
        )
        assert get_answer_and_hit_count(package) == (expected, 0)


def test_copies_of_the_package_share_a_cache_directory(package, tmp_path):
    copy = shutil.copytree(package, tmp_path / "copy" / package.name)
    variables = {"NUMBA_CACHE_DIR": str(tmp_path / "kernels")}
    assert get_answer_and_hit_count(package, **variables) == (1, 0)
    assert get_answer_and_hit_count(copy, **variables) == (1, 1)


def test_every_kernel_has_the_same_key_in_each_process():
    code = (
        "import importlib, pathlib\n"
        "from landgrain.core import kernel_cache as cache\n"
        "root = pathlib.Path(cache.__file__).parent\n"
        "for path in sorted(root.rglob('*.py')):\n"
        "    if '@compile_kernel' in path.read_text('utf-8'):\n"
        "        name = '.'.join(path.relative_to(root).with_suffix('').parts)\n"
        "        for value in vars(importlib.import_module('landgrain.core.' + name)).values():\n"
        "            if cache.is_jitted(value): print(cache.compute_digest(value))\n"
    )
    digests = run_python(code)
    assert len(set(digests.split())) > 50
    assert run_python(code) == digests


def test_kernels_run_where_no_cache_can_be_written(package):
    (package / "__pycache__").touch()  # a file blocks the cache directory, even for the root user
    assert get_answer_and_hit_count(package, XDG_CACHE_HOME=str(package / "__pycache__")) == (1, 0)


def test_kernels_run_on_a_full_disk(package):
    limit_file_size = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\n"
    assert get_answer_and_hit_count(package, limit_file_size) == (1, 0)


def test_an_edit_to_an_intrinsic_or_to_fastmath_flags_recompiles(package):
    intrinsic_template = (
        "import numba\n@numba.extending.intrinsic\ndef helper(typing_context):\n"
        "    return numba.int64(), lambda context, *_: context.get_constant(numba.int64, {})\n"
    )
    for source, expected in [
        (intrinsic_template.format(3), (3, 0)),
        (intrinsic_template.format(4), (4, 0)),
        (intrinsic_template.format(4), (4, 1)),
        (HELPER_TEMPLATE.format(4), (4, 0)),
        (HELPER_TEMPLATE.format(4).replace("compile_inline", "compile_inline_fma"), (4, 0)),
    ]:
        (package / "helpers.py").write_text(source)
        assert get_answer_and_hit_count(package) == expected


def test_a_read_only_package_is_cached_in_the_user_directory(package, tmp_path):
    (package / "__pycache__").touch()
    for hit_count in (0, 1):
        result = get_answer_and_hit_count(package, XDG_CACHE_HOME=str(tmp_path / "user"))
        assert result == (1, hit_count)


def test_a_kernel_that_links_to_a_lazily_registered_symbol_is_loaded(package):
    # Hashing a string needs a symbol (the hash secret) that numba registers only when it imports
    # all its implementations.
    (package / "main.py").write_text(
        "import functools\nfrom .jit import compile_kernel\n"
        "@compile_kernel\ndef is_hashed(text): return int(hash(text[1:]) != 0)\n"
        "answer = functools.partial(is_hashed, 'text')\nanswer.stats = is_hashed.stats\n"
    )
    assert [get_answer_and_hit_count(package) for _ in range(2)] == [(1, 0), (1, 1)]


# Each statement simulates a change in numba's private API that affects the import of `jit`.
IMPORT_TIME_CHANGES = [
    "del numba.core.caching.NullCache",
    "sys.modules['numba.core.runtime'] = None",
    "del numba.core.compiler.CompileResult",
    "del numba.core.cpu.CPUTargetOptions",
    "numba.core.cpu.CPUTargetOptions = object",
]
# Simulated changes in numba's private API that affect loading or saving a cache entry.
CALL_TIME_CHANGES = [
    "del CompileResult._rebuild, CompileResult._reduce",
    "CompileResult._rebuild = CompileResult._reduce = lambda new, other, arguments: None",
    "del numba.core.codegen.CPUCodegen.magic_tuple",
    "del numba.core.codegen.CodeLibrary.has_dynamic_globals; small.kernel_cache.rtsys = None",
    "small.kernel_cache.address_of_symbol = lambda name: None",
    "small.kernel_cache.serialize = object()",
    "small.kernel_cache.KernelCache.load_overload = lambda self, *arguments, load=("
    "small.kernel_cache.KernelCache.load_overload): load(self, *arguments, new_option=1)",
]


@pytest.mark.parametrize("change", IMPORT_TIME_CHANGES)
def test_kernels_run_if_a_private_name_of_numba_is_missing(package, change):
    # numba itself needs these names, so they are restored after the package has been imported.
    prelude = (
        "import sys, numba, numba.core.runtime\n"
        "modules = [getattr(numba.core, name) for name in "
        "('caching', 'serialize', 'compiler', 'cpu', 'runtime')]\n"
        "namespaces = [dict(vars(module)) for module in modules]\n"
        f"{change}\nimport small.main\n"
        "for module, namespace in zip(modules, namespaces):\n"
        "    vars(module).update(namespace); sys.modules[module.__name__] = module\n"
    )
    assert get_answer_and_hit_count(package, prelude) == (1, 0)


def test_kernels_run_if_loading_or_saving_fails_in_numba(package):
    assert get_answer_and_hit_count(package) == (1, 0)
    for change in CALL_TIME_CHANGES:
        prelude = (
            "import numba, small.kernel_cache\nfrom numba.core.compiler import CompileResult\n"
            f"{change}\n"
        )
        assert get_answer_and_hit_count(package, prelude) == (1, 0), change
    assert get_answer_and_hit_count(package) == (1, 1)


def test_a_damaged_cache_file_causes_a_compilation(package):
    assert get_answer_and_hit_count(package) == (1, 0)
    (path,) = package.rglob("*.kernel")
    content = path.read_bytes()
    # Zeros in the middle leave the serialization valid, and damage the code in it.
    middle = len(content) // 2
    for damaged_content in (content[:9], content[:middle] + bytes(64) + content[middle + 64 :]):
        path.write_bytes(damaged_content)
        assert get_answer_and_hit_count(package) == (1, 0)
    assert get_answer_and_hit_count(package) == (1, 1)
