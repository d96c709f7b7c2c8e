"""K-means and inverse distance weighting."""

from concurrent.futures import ThreadPoolExecutor

import faiss
import numpy as np
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

from landgrain.core import apply_model, kmeans, upscale_plots

from .measure import THREADS, ResultTable, build_31_band_stack, measure_seconds, read_sample_raster

SEEDS = range(3)


def standardise_cells(image: np.ndarray) -> np.ndarray:
    """Return the z-scores of each band of `image`, as float32 of shape (cell, band)."""
    cells = image.reshape(len(image), -1).T
    return np.ascontiguousarray(
        (cells - cells.mean(axis=0, dtype=float)) / cells.std(axis=0, dtype=float), "f4"
    )


def measure_time_and_inertia(fit) -> tuple[float, float]:
    """Return the mean (seconds, inertia) over SEEDS of `fit(seed)`, which returns an inertia.

    Both depend on the initial centres of k-means, so they are averaged.
    """
    inertias: list[float] = []
    times = [measure_seconds(lambda seed=seed: inertias.append(fit(seed)), 2) for seed in SEEDS]
    return float(np.mean(times)), float(np.mean(inertias))


def compare_kmeans(
    table: ResultTable, name: str, image: np.ndarray, clusters: int, target: float | None
) -> None:
    """Print k-means time and inertia against scikit-learn and faiss.

    `target` is the minimum speedup over scikit-learn, and `name` describes `image`.
    """
    cells = standardise_cells(image)

    def fit_faiss(seed: int) -> float:
        model = faiss.Kmeans(len(image), clusters, seed=seed)  # by default it trains on a sample
        model.train(cells)
        return model.assign(cells)[0].mean()

    landgrain_seconds, inertia = measure_time_and_inertia(
        lambda seed: kmeans(image, clusters=clusters, seed=seed, threads=THREADS).details.inertia
    )
    peers = {
        "scikit-learn": lambda seed: (
            KMeans(clusters, n_init=1, random_state=seed).fit(cells).inertia_ / len(cells)
        ),
        "faiss": fit_faiss,
    }
    job = f"K-means, {name}, k = {clusters}"
    for peer, fit in peers.items():
        with threadpool_limits(THREADS):
            peer_seconds, peer_inertia = measure_time_and_inertia(fit)
        table.add_speedup(
            job, landgrain_seconds, peer, peer_seconds, target if peer == "scikit-learn" else None
        )
        table.add_value_ratio(
            "Its inertia", inertia, peer, peer_inertia, 1.01 if peer == "scikit-learn" else None
        )


def predict_idw_with_numpy(image: np.ndarray, idw) -> np.ndarray:
    """Predict the fitted inverse distance weighting model `idw` in NumPy, with shape (field, cell).

    This baseline uses float32 matrix products on blocks of cells, per cluster, on all threads.
    """
    cells, (offset, factor) = image.reshape(len(image), -1), np.float32(idw.clusters.scaling)
    values = idw.values.astype("f4")
    out = np.empty((values.shape[1], cells.shape[1]), np.float32)

    def compute_squared_distances(x: np.ndarray, points: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->i", x, x)[:, None] - 2 * x @ points.T + (points**2).sum(axis=1)

    def predict_block(start: int) -> None:
        """Compute the IDW predictions of the block of cells that begins at index `start`."""
        x = np.ascontiguousarray((cells[:, start : start + 16384].T - offset) * factor)
        labels = compute_squared_distances(x, idw.clusters.centres).argmin(axis=1)
        for cluster in range(len(idw.clusters)):
            rows, is_in_cluster = np.flatnonzero(labels == cluster), idw.labels == cluster
            is_in_cluster |= not is_in_cluster.any()
            weights = 1 / np.maximum(
                compute_squared_distances(x[rows], idw.points[is_in_cluster]), 1e-12
            )
            out[:, start + rows] = (
                weights @ values[is_in_cluster] / weights.sum(axis=1, keepdims=True)
            ).T

    with threadpool_limits(1), ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(predict_block, range(0, cells.shape[1], 16384)))
    return out


def run_suite() -> None:
    """Print the speedups of k-means and inverse distance weighting over other implementations."""
    table = ResultTable()
    image = build_31_band_stack()
    compare_kmeans(table, "1.8 M cells, 31 bands", image, 6, 5)
    compare_kmeans(table, "1.8 M cells, 6 bands", read_sample_raster(), 40, 3)

    random = np.random.default_rng(0)
    plots = random.integers(0, image.shape[1:], (192, 2))
    fields = {f"cover{index}": image[index, plots[:, 0], plots[:, 1]] for index in range(6)}
    model = upscale_plots(image, plots, fields, clusters=6, power=2).details.model
    landgrain_seconds = measure_seconds(lambda: apply_model(image, model, threads=THREADS), 5)
    peer_seconds = measure_seconds(lambda: predict_idw_with_numpy(image, model.estimator), 5)
    table.add_speedup(
        "IDW, 1.8 M cells, 31 bands, 192 plots, 6 fields",
        landgrain_seconds,
        "blocked NumPy",
        peer_seconds,
        2,
    )
