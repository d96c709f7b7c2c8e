"""Time the GLCM textures of other programs on `levels`, a band quantized to 64 grey levels."""

import shutil
from pathlib import Path

import numpy as np

from landgrain.core.texture.settings import DEFAULT_MEASURES

from .measure import (
    THREADS,
    get_scratch_directory,
    measure_process,
    measure_seconds,
    save_scratch_raster,
)

# Debian's programs must not find the conda environment's GDAL and PROJ.
SYSTEM_ENVIRONMENT = {"PATH": "/usr/bin:/bin", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS": str(THREADS)}


def _find_program(name: str, package: str) -> str:
    """Return the path of system executable `name`, or exit with a hint to install `package`."""
    if path := shutil.which(name, path=SYSTEM_ENVIRONMENT["PATH"]):
        return path
    raise SystemExit(f"The texture benchmark needs {name}: apt-get install {package}")


def time_orfeo(levels: np.ndarray, window: int, kind: str = "simple") -> float:
    """Return the seconds of an Orfeo ToolBox texture process, including its startup.

    `kind` is "simple" for 8 GLCM measures in one direction, or "higher" for run-length measures.
    """
    options = {"xrad": window // 2, "yrad": window // 2, "min": 0, "max": 63, "nbbin": 64}
    command = [_find_program("otbcli_HaralickTextureExtraction", "otb-bin"), "-texture", kind]
    command += [
        "-in",
        str(save_scratch_raster("levels", levels, [])),
        "-out",
        str(get_scratch_directory() / "orfeo.tif"),
    ]
    command += [
        word for key, value in options.items() for word in (f"-parameters.{key}", str(value))
    ]
    return measure_process(command, SYSTEM_ENVIRONMENT).seconds


def time_grass(levels: np.ndarray, window: int) -> float:
    """Return the seconds of GRASS's single-threaded `r.texture` for 7 measures, without startup."""
    program, home = _find_program("grass", "grass-core"), get_scratch_directory() / f"grass{window}"
    image, environment = (
        str(save_scratch_raster("levels", levels, [])),
        SYSTEM_ENVIRONMENT | {"HOME": str(get_scratch_directory())},
    )
    measure_process([program, "-c", image, "-e", str(home)], environment)
    session = [program, str(Path(home, "PERMANENT")), "--exec"]
    measure_process([*session, "r.in.gdal", f"input={image}", "output=levels"], environment)
    texture = [
        "r.texture",
        "input=levels",
        "output=t",
        f"size={window}",
        "method=asm,contrast,corr,var,idm,sa,entr",
    ]
    return (
        measure_process(session + texture, environment).seconds
        - measure_process([*session, "true"], environment).seconds
    )


def time_surtgis(levels: np.ndarray, window: int) -> float:
    """Return the seconds that surtgis takes for 6 GLCM measures of an in-memory array."""
    from surtgis import haralick_glcm_compute

    measures = ("contrast", "energy", "homogeneity", "correlation", "entropy", "dissimilarity")
    cells = levels.astype(float)
    return measure_seconds(
        lambda: [haralick_glcm_compute(cells, window // 2, 1, m) for m in measures], 1
    )


def time_scikit_image(levels: np.ndarray, labels: np.ndarray) -> float:
    """Return scikit-image's single-threaded seconds for 8 GLCM measures of each labelled region.

    The measures are averaged over four directions.
    """
    from scipy.ndimage import find_objects
    from skimage.feature import graycomatrix, graycoprops

    def compute_measures() -> None:
        """Compute the GLCM measures of every labelled region with scikit-image, for timing."""
        for label, box in enumerate(find_objects(labels), 1):
            cells = np.where(labels[box] == label, levels[box], 64)
            counts = graycomatrix(cells, [1], np.arange(4) * np.pi / 4, 65, True)[:64, :64]
            for measure in DEFAULT_MEASURES:
                graycoprops(counts, measure.replace("asm", "ASM")).mean()

    return measure_seconds(compute_measures, 1)


def time_nyxus(levels: np.ndarray, labels: np.ndarray) -> float:
    """Return Nyxus's multithreaded seconds for 8 GLCM measures of each labelled region.

    The measures are averaged over four directions.
    """
    from nyxus import Nyxus

    names = ("JAVE", "VARIANCE", "CORRELATION", "CONTRAST", "DIS", "IDM", "ASM", "ENTROPY")
    peer = Nyxus(
        [f"GLCM_{name}_AVE" for name in names], n_feature_calc_threads=THREADS, coarse_gray_depth=64
    )
    return measure_seconds(
        lambda: peer.featurize(levels.astype(np.uint32) + 1, labels.astype(np.uint32)), 1
    )


POLYGON_PEERS = {"scikit-image": time_scikit_image, "Nyxus": time_nyxus}
PEERS = {"Orfeo ToolBox": time_orfeo, "GRASS": time_grass, "surtgis": time_surtgis}
