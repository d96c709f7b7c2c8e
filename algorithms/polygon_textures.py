from __future__ import annotations

from typing import TYPE_CHECKING

from qgis.core import Qgis, QgsProcessingParameterFeatureSink

from ..core.workflows.polygon_textures.settings import PolygonTextureSettings
from .shared import groups
from .shared.base import Algorithm
from .shared.parameters import Parameter, attach_help
from .shared.text import tr

if TYPE_CHECKING:
    from .shared.job import Job


class PolygonTextures(Algorithm):
    title = tr("Textures of polygons")
    summary = tr("Measures how smooth, rough or orderly an image is in each stand, field or crown.")
    help_text = tr(
        "The measures are those of 'GLCM textures', with the polygon in place of the window. A "
        "pair counts when the centres of both its cells lie in the polygon, and a run ends at its "
        "edge.\n\n"
        "Entropy, ASM, range and the nonuniformities change with the number of cells, so compare "
        "them among polygons of equal area. Contrast, dissimilarity and homogeneity do not.\n\n"
        "To compare dates or scenes, give them the same fixed limits of the grey levels."
    )
    keywords = tr(
        "haralick, glcm, run length, texture, zonal statistics, stand, field, crown, segment"
    )
    toolbox_group = groups.DESCRIBE
    settings_class = PolygonTextureSettings
    main_parameter_names = "INPUT BANDS POLYGONS MEASURES LEVELS"

    def declare_outputs(self) -> list[Parameter]:
        """Declare the outputs: the polygon layer with texture columns."""
        help_text = tr(
            "The input polygons, with a valid cell count and a column for each band and measure."
        )
        return [
            attach_help(
                QgsProcessingParameterFeatureSink(
                    "OUTPUT", tr("Polygons with textures"), Qgis.ProcessingSourceType.VectorPolygon
                ),
                help_text,
            )
        ]

    def run_job(self, job: Job) -> None:
        """Write a copy of POLYGONS with a column for each band and texture measure."""
        from ..core.workflows.polygon_textures.workflow import (
            compute_texture_columns,
            list_texture_columns,
        )

        names = [*job.settings.polygons.columns, "cells", *list_texture_columns(job.settings)]
        job["OUTPUT"].check_columns(names)
        texture_columns = compute_texture_columns(job.settings, job.engine)
        job.write_feature_copy("OUTPUT", "POLYGONS", job.settings.polygons, texture_columns)
