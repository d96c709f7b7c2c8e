import argparse
import logging
import platform
import sys
from importlib import import_module

from tools.harness import SHARED, plugin_path

from .measure import THREADS

SUITES = (
    "texture",
    "texture_kinds",
    "polygons",
    "accuracy",
    "joint_accuracy",
    "ensemble",
    "upscaling",
    "communities",
    "woody",
    "attributes",
    "landuse",
    "predictors",
    "preparing",
    "stac",
    "resampling",
    "backends",
    "totals",
    "intervals",
    "planning",
    "assessment",
    "change",
    "trend",
    "decisions",
    "interfaces",
    "startup",
    "threads",
    "awkward",
    "scale",
    "limits",
    "cluster",
)

parser = argparse.ArgumentParser(prog="make bench ARGS=", description="Prints Markdown tables.")
parser.add_argument("suites", nargs="*", help=f"of {', '.join(SUITES)}; all by default")
suites = parser.parse_args().suites or SUITES
if not SHARED.is_dir():
    parser.error("the benchmarks read real rasters from ../shared/data, which is absent")
plugin_path()
logging.disable()
sys.path.append(f"{sys.prefix}/peers")  # `make bench` installs the compared libraries here
print(f"{platform.system()} {platform.machine()}, {THREADS} threads")
for suite in suites:
    print(f"\n## {suite}\n", flush=True)
    import_module(f"benchmarks.{suite}").run_suite()
