from __future__ import annotations

from typing import TYPE_CHECKING

from ..core.texture.settings import GlcmSettings
from .shared import groups
from .shared.base import Algorithm
from .shared.parameters import Parameter, declare_raster_output
from .shared.styles import RasterOutput, create_ramp_style
from .shared.text import tr

if TYPE_CHECKING:
    from .shared.job import Job


class GlcmTextures(Algorithm):
    title = tr("GLCM textures")
    summary = tr("Maps how smooth, rough or orderly an image is around each cell.")
    help_text = tr(
        "Values are quantized to grey levels, and pairs of neighbouring levels in a moving window "
        "are counted in a grey-level co-occurrence matrix (GLCM). Each Haralick measure of that "
        "matrix becomes a band, named like NIR_entropy.\n\n"
        "Contrast, dissimilarity and homogeneity tell how much neighbours differ. Entropy and ASM "
        "tell how orderly the pairs are. Make the window about as large as a field plot, or a few "
        "crowns wide, or give several sizes. Run lengths tell how far equal levels stretch, and "
        "need few levels, such as 8 or 16.\n\n"
        "To compare dates or scenes, give them the same fixed limits of the grey levels."
    )
    keywords = tr(
        "haralick, grey-level co-occurrence matrix, run length, glrlm, texture, entropy, contrast, "
        "heterogeneity, moving window, envi"
    )
    toolbox_group = groups.DESCRIBE
    settings_class = GlcmSettings
    main_parameter_names = "INPUT BANDS MEASURES WINDOW WINDOWS LEVELS"

    def declare_outputs(self) -> list[Parameter]:
        """Declare the outputs: the texture raster."""
        return [
            declare_raster_output(
                "OUTPUT", tr("Textures"), tr("A band for each input band and measure.")
            )
        ]

    def run_job(self, job: Job) -> None:
        """Compute the moving-window texture measures, and write them to OUTPUT."""
        from ..core.texture.glcm import build_texture_sources

        maps = build_texture_sources(job.settings.image, job.settings, job.engine)
        job.write_rasters(maps, {"OUTPUT": RasterOutput(create_ramp_style())})
