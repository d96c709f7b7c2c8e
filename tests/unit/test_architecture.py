"""Import rules: each layer depends only on lower layers, and only core/io depends on GDAL."""

import ast
from importlib.util import resolve_name

import pytest

from tests.support.subprocesses import run_python
from tools.harness import CHECKOUT

# The layers of `core`, lowest first. Only modules of the lowest layer may import from their own
# layer.
LAYERS = [
    {
        "errors",
        "feedback",
        "jit",
        "simd",
        "kernel_cache",
        "cache_directory",
        "text_format",
        "palettes",
        "atomic_write",
        "json_reader",
        "parameters",
    },
    {"io"},
    {"raster"},
    {"vector", "statistics", "arrays"},
    {"products"},
    {"api", "report", "modeling.base", "modeling.dataset"},
    {"texture", "patches", "modeling.clustering"},
    {"modeling.preprocessing"},
    {"modeling.estimators"},
    {"modeling.training"},
    {"modeling.area_estimation"},
    {"modeling.persistence", "modeling.reporting"},
    {"modeling.inference"},
    {"workflows"},
    {"precompile", "precompile_codegen", "precompile_workloads"},
    {"precompile_worker"},
    {"algorithms"},
    {"provider"},
]
LAYER_INDICES = {name: index for index, names in enumerate(LAYERS) for name in names}
SOURCE_PATHS = [
    path
    for directory in ("core", "algorithms", "provider")
    for path in (CHECKOUT / directory).rglob("*.py")
]


def get_component(module):
    """Return the entry of LAYERS that `module` belongs to."""
    names = module.removeprefix("landgrain.").removeprefix("core.").split(".")
    return ".".join(names[: 2 if names[0] == "modeling" else 1])


def iterate_imports(path):
    """Yield the absolute dotted name of everything that the file at `path` imports."""
    package = ".".join(["landgrain", *path.relative_to(CHECKOUT).parent.parts])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def test_modules_import_only_from_lower_layers():
    violations = []
    for path in SOURCE_PATHS:
        component = get_component(".".join(path.relative_to(CHECKOUT).with_suffix("").parts))
        for module in iterate_imports(path):
            if (
                module.startswith("landgrain.")
                and get_component(module) not in (component, "__version__")
                and LAYER_INDICES[get_component(module)] >= max(LAYER_INDICES[component], 1)
            ):
                violations.append((path.name, module))
    assert not violations


@pytest.mark.parametrize(
    ("directory", "forbidden"),
    [
        ("core", {"qgis", "PyQt5", "PyQt6", "processing"}),
        ("", {"pickle", "multiprocessing", "PyQt5", "PyQt6"}),
    ],
)
def test_forbidden_libraries_are_not_imported(directory, forbidden):
    imported_packages = {
        module.split(".")[0]
        for path in SOURCE_PATHS
        if path.is_relative_to(CHECKOUT / directory)
        for module in iterate_imports(path)
    }
    assert imported_packages
    assert not imported_packages & forbidden


@pytest.mark.parametrize(
    ("library", "directory"),
    [
        ("osgeo", "core/io/"),
        ("rasterio", "core/io/rasterio_backend/"),
        ("pyogrio", "core/io/rasterio_backend/"),
        ("pyproj", "core/io/rasterio_backend/"),
    ],
)
def test_only_core_io_imports_gdal(library, directory):
    importers = [
        path.relative_to(CHECKOUT).as_posix()
        for path in SOURCE_PATHS
        if any(module.split(".")[0] == library for module in iterate_imports(path))
    ]
    assert importers
    assert [path for path in importers if not path.startswith(directory)] == []


def test_array_workflows_import_without_optional_libraries():
    output = run_python(
        "sys.modules.update(jinja2=None, matplotlib=None, osgeo=None, qgis=None)\n"
        "from landgrain import core\n"
        "for name in set(core.__all__) - {'prepare_scene', 'open_raster'}:\n"
        "    getattr(core, name)\n"
        "    print(name)"
    )
    assert {"estimate_totals", "kmeans"} <= set(output.split())


def test_the_wheel_lists_every_package_of_the_core():
    pyproject_text = (CHECKOUT / "pyproject.toml").read_text()
    for init_path in CHECKOUT.glob("core/**/__init__.py"):
        assert (
            f'"landgrain.{".".join(init_path.parent.relative_to(CHECKOUT).parts)}"'
            in pyproject_text
        )


def test_tests_import_no_other_test_and_unit_tests_no_qgis():
    paths = list(CHECKOUT.glob("tests/**/*.py"))
    assert len(paths) > 50
    for path in paths:
        modules = set(iterate_imports(path))
        test_modules = {module for module in modules if module.startswith("tests.")}
        assert all(module.startswith("tests.support.") for module in test_modules), path
        if path.is_relative_to(CHECKOUT / "tests/unit"):
            assert not {module.split(".")[0] for module in modules} & {"qgis", "processing"}, path
