"""The report of k-means."""

from ...modeling.clustering.kmeans import Clustering
from ...raster.preview import Preview
from ...report import citations
from ...report.figures import plot_cluster_map, plot_lines
from ...report.page import Picture, Report, Section


def plot_cluster_profiles(clustering: Clustering) -> Picture:
    """Plot each cluster centre across the bands, in standard deviations from the band means."""
    statistics = clustering.band_statistics
    deviations = (statistics.moments.squared_deviations / statistics.valid_cell_count) ** 0.5
    deviations[deviations == 0] = 1
    centres = (clustering.clusters.centres_in_band_units - statistics.moments.mean) / deviations
    series = {str(number): centre for number, centre in enumerate(centres, 1)}
    return plot_lines(
        "Cluster profiles", statistics.source.names, series, ("", "standardised value")
    )


def build_kmeans_report(clustering: Clustering, preview: Preview) -> Report:
    statistics = clustering.band_statistics
    cluster_count = len(clustering.counts)
    total_sum_of_squares = (
        statistics.moments.squared_deviations @ clustering.clusters.scaling.factor**2
    )
    total_variance = total_sum_of_squares / statistics.valid_cell_count
    explained_fraction = 1 - clustering.inertia / total_variance if total_variance else 1
    area_percents = clustering.centres["percent"]
    summary = [
        f"{cluster_count} clusters account for {explained_fraction:.0%} of the variance among "
        f"{statistics.valid_cell_count:,} valid cells.",
        f"The largest covers {area_percents.max():.3g}% of the whole raster, and the smallest "
        f"{area_percents.min():.3g}%. They are numbered from the darkest.",
    ]
    pictures = []
    if cluster_count > 1:
        pictures = [plot_cluster_map(preview, cluster_count), plot_cluster_profiles(clustering)]
    sections = [
        Section("Map", *pictures),
        Section(
            "Centres",
            "The centres are in the bands' original units. Areas are of the whole raster, even if "
            "the map is cropped.",
            clustering.centres,
        ),
    ]
    return Report("K-means clusters", summary, sections, [citations.UPSCALING])
