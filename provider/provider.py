"""The Processing provider."""

from qgis.core import QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon

from ..algorithms.apply_model import ApplyModel
from ..algorithms.assess_accuracy import AssessAccuracy
from ..algorithms.classify import Classify
from ..algorithms.cover_fraction import CoverFraction
from ..algorithms.estimate_totals import EstimateTotals
from ..algorithms.evaluate_proxy import EvaluateProxy
from ..algorithms.find_patches import FindPatches
from ..algorithms.glcm_textures import GlcmTextures
from ..algorithms.install_libraries import InstallLibraries
from ..algorithms.kmeans import KMeans
from ..algorithms.land_use_proxy import LandUseProxy
from ..algorithms.map_change import MapChange
from ..algorithms.map_communities import MapCommunities
from ..algorithms.map_trend import MapTrend
from ..algorithms.plan_plots import PlanPlots
from ..algorithms.polygon_textures import PolygonTextures
from ..algorithms.prepare_scene import PrepareScene
from ..algorithms.representativeness import Representativeness
from ..algorithms.shared.base import get_icon_path
from ..algorithms.structural_diversity import StructuralDiversity
from ..algorithms.texture_models import TextureModels
from ..algorithms.time_series import TimeSeries
from ..algorithms.upscale_plots import UpscalePlots
from ..algorithms.woody_cover import WoodyCover

ALGORITHMS = (
    GlcmTextures,
    PolygonTextures,
    StructuralDiversity,
    UpscalePlots,
    WoodyCover,
    TextureModels,
    Classify,
    MapCommunities,
    LandUseProxy,
    PlanPlots,
    EstimateTotals,
    AssessAccuracy,
    MapChange,
    MapTrend,
    FindPatches,
    EvaluateProxy,
    PrepareScene,
    TimeSeries,
    CoverFraction,
    KMeans,
    Representativeness,
    ApplyModel,
    InstallLibraries,
)


class LandgrainProvider(QgsProcessingProvider):
    def id(self) -> str:
        return "landgrain"

    def name(self) -> str:
        return "Landgrain"

    def icon(self) -> QIcon:
        return QIcon(self.svgIconPath())

    def svgIconPath(self) -> str:
        return get_icon_path("landgrain")

    def loadAlgorithms(self) -> None:
        for algorithm in ALGORITHMS:
            self.addAlgorithm(algorithm())

    def supportedOutputRasterLayerExtensions(self) -> list[str]:
        return ["tif", "tiff", "vrt"]

    def supportedOutputRasterLayerFormatAndExtensions(self) -> list[tuple[str, str]]:
        """QGIS 4 calls this instead of `supportedOutputRasterLayerExtensions`."""
        return [("GTiff", "tif"), ("GTiff", "tiff"), ("VRT", "vrt")]
