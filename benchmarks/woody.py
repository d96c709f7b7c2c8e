"""Prediction by trees, and woody cover of a whole scene."""

import numpy as np
import tl2cgen
import treelite
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.tree import ExtraTreeRegressor

from landgrain.core import ArraySource
from landgrain.core.modeling.estimators import median_cart
from landgrain.core.modeling.estimators.trees import Trees
from landgrain.core.modeling.preprocessing.focal_statistics import FocalStatistics
from landgrain.core.modeling.preprocessing.indices import Ndvi
from landgrain.core.raster.engine import Engine
from landgrain.core.raster.predicted import FunctionPredictor, PredictedSource

from .measure import (
    SCENE,
    THREADS,
    ResultTable,
    get_scratch_directory,
    measure_end_to_end,
    measure_interleaved,
    measure_seconds,
    read_sample_raster,
    save_scratch_raster,
    tile_by_mirroring,
)


def compare_prediction(table: ResultTable, method: str, context: int, samples: int) -> None:
    """Print the speedup of tree ensemble prediction over scikit-learn and tl2cgen.

    `method` is "forest" or "median_cart", `context` the window size of focal statistics (0 for
    none), and `samples` the number of training cells.
    """
    source = Ndvi(2, 3).transform(ArraySource(read_sample_raster()))
    source = FocalStatistics(context, 0, 7).transform(source) if context else source
    image, truth = (
        source.read(source.grid.window),
        read_sample_raster("gewata/tree_cover_vcf.tif").ravel(),
    )
    cells = np.ascontiguousarray(image.reshape(len(image), -1).T)
    random = np.random.default_rng(0)
    training_indices = random.choice(np.flatnonzero(truth <= 100), samples, replace=False)
    peer = ExtraTreesRegressor(1, n_jobs=THREADS).fit(
        cells[training_indices], truth[training_indices]
    )
    if method == "forest":
        size = samples // 2
        options = {"max_depth": 18, "min_samples_leaf": 3, "max_features": 0.5}
        models = [ExtraTreeRegressor(**options, random_state=seed) for seed in range(64)]
    else:
        size = int(median_cart.PLOT_FRACTION * samples)
        models = [
            median_cart.build_cart_tree(samples, seed).set_params(ccp_alpha=0.05)
            for seed in range(9)
        ]
    subsamples = [random.permutation(training_indices)[:size] for _ in models]
    peer.estimators_ = [
        model.fit(cells[subsample], truth[subsample])
        for model, subsample in zip(models, subsamples, strict=True)
    ]
    peer.n_estimators = len(models)
    trees = Trees(list(map(median_cart.flatten_tree, models)), len(image), method != "forest")
    cover = FunctionPredictor(
        ("cover", "spread"), lambda cells: np.vstack(trees.predict_cells(cells))
    )

    def predict() -> None:
        """Predict cover for the entire image with Landgrain, for timing."""
        with Engine(THREADS) as engine:
            engine.read_array([PredictedSource(ArraySource(image), [cover])])

    job = f"Trees, {method}, 1.8 M cells"
    # Both peers predict only the mean of the trees, without their median or spread.
    landgrain_seconds, peer_seconds = measure_interleaved(predict, lambda: peer.predict(cells))
    table.add_speedup(job, landgrain_seconds, "scikit-learn", peer_seconds, 4)
    library = str(get_scratch_directory() / f"{method}.so")
    options = {"parallel_comp": 16, "quantize": 1}
    tl2cgen.export_lib(
        treelite.sklearn.import_model(peer), "gcc", library, options, nthread=THREADS
    )
    compiled, matrix = (
        tl2cgen.Predictor(library, nthread=THREADS),
        tl2cgen.DMatrix(cells.astype(float), dtype="float64"),
    )
    table.add_speedup(
        job, landgrain_seconds, "tl2cgen", measure_seconds(lambda: compiled.predict(matrix), 2), 1.5
    )


def run_suite() -> None:
    """Print tree prediction speedups, and the time and memory of `woodycover` on a full scene."""
    table = ResultTable()
    compare_prediction(table, "forest", 3, 20_000)
    compare_prediction(table, "median_cart", 0, 20_000)
    cover = save_scratch_raster("cover", read_sample_raster("gewata/tree_cover_vcf.tif"))
    parameters = {"REFERENCE": cover, "COVER_UNITS": "percent", "RED": 3, "NIR": 4}
    measure_end_to_end(
        "woodycover",
        INPUT=save_scratch_raster("corner", read_sample_raster()[:, :40, :40]),
        **parameters,
    )
    scene = save_scratch_raster("scene6", tile_by_mirroring(read_sample_raster(), SCENE))
    table.add_resource_limit(
        "Woody cover end to end, 50 M cells, 6 bands",
        measure_end_to_end("woodycover", INPUT=scene, **parameters),
        60,
    )
