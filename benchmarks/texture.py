"""Run time of GLCM textures against other programs."""

from functools import partial

import numpy as np

from landgrain.core import glcm_textures
from landgrain.core.texture.settings import RUN_MEASURES

from .measure import (
    SCENE,
    THREADS,
    ResultTable,
    measure_end_to_end,
    measure_seconds,
    read_sample_raster,
    save_scratch_raster,
    tile_by_mirroring,
)
from .texture_peers import PEERS, time_orfeo

SAMPLE = (1024, 1024)  # a raster shape that the other programs process in reasonable time
SIDES = (3, 7, 15, 21, 31)


def quantize_to_64_levels(band: np.ndarray) -> np.ndarray:
    low, high = np.percentile(band, [0.1, 99.9])
    return np.clip((band - low) * 64 // (high - low), 0, 63).astype(np.uint8)


def time_texture_function(
    method, band: np.ndarray, repeats: int = 4, threads: int = THREADS, **settings
) -> float:
    """Return the minimum seconds of `repeats` calls of `method(band, **settings)`."""
    return measure_seconds(partial(method, band, threads=threads, **settings), repeats)


def run_suite() -> None:
    """Print the speedup of GLCM and run-length textures over other programs, and memory use."""
    table = ResultTable()
    infrared = read_sample_raster()[3]
    sample = tile_by_mirroring(infrared, SAMPLE)
    for window, target in [(3, 50), (7, 75), (15, 120)]:
        landgrain_seconds = time_texture_function(glcm_textures, sample, 9, window=window)
        peers = {name: peer(quantize_to_64_levels(sample), window) for name, peer in PEERS.items()}
        fastest_peer_seconds = min(peers.values())
        for name, peer_seconds in peers.items():
            job = f"GLCM core, 1 M cells, window {window}"
            table.add_speedup(
                job,
                landgrain_seconds,
                name,
                peer_seconds,
                target if peer_seconds == fastest_peer_seconds else None,
            )
    photo = tile_by_mirroring(read_sample_raster("naip_chico/chico_2020_8.tif")[3], SAMPLE)
    peer_seconds = time_orfeo(quantize_to_64_levels(photo), 15)
    table.add_speedup(
        "The same on an aerial photo",
        time_texture_function(glcm_textures, photo, 9),
        "Orfeo ToolBox",
        peer_seconds,
        120,
    )

    scene = save_scratch_raster("scene", tile_by_mirroring(infrared, SCENE))
    measure_end_to_end("glcmtextures", INPUT=save_scratch_raster("sample", sample))
    usage = measure_end_to_end("glcmtextures", INPUT=scene)
    scaled_peer_seconds = fastest_peer_seconds * np.prod(SCENE) / sample.size
    table.add_speedup(
        "GLCM end to end, 50 M cells",
        usage.seconds,
        "the fastest peer, scaled",
        scaled_peer_seconds,
        100,
    )
    table.add_resource_limit("The same", usage)
    usage = measure_end_to_end("glcmtextures", INPUT=scene, OUTPUT="{out}/map.vrt")
    table.add_speedup(
        "The same as a mosaic", usage.seconds, "the fastest peer, scaled", scaled_peer_seconds, 100
    )
    table.add_resource_limit("The same", usage)

    for window in (7, 15):
        landgrain_seconds = time_texture_function(
            glcm_textures, sample, window=window, measures=RUN_MEASURES
        )
        peer_seconds = time_orfeo(quantize_to_64_levels(sample), window, "higher")
        job = f"Run lengths core, 1 M cells, window {window}"
        table.add_speedup(job, landgrain_seconds, "Orfeo ToolBox", peer_seconds, 50)

    image = save_scratch_raster("ten million", tile_by_mirroring(infrared, (3163, 3163)))
    separate_seconds = sum(
        measure_end_to_end("glcmtextures", INPUT=image, WINDOW=side).seconds for side in SIDES
    )
    usage = measure_end_to_end("glcmtextures", INPUT=image, WINDOWS=",".join(map(str, SIDES)))
    table.add_speedup(
        "Five windows end to end, 10 M cells", usage.seconds, "five runs", separate_seconds, 1.5
    )
    table.add_resource_limit("The same", usage)
