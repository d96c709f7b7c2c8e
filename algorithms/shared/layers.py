"""Open raster layers as sources, with the CRS and nodata values that are set on the layer."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsProcessingContext,
    QgsProcessingUtils,
    QgsProviderRegistry,
    QgsRasterBlockFeedback,
    QgsRasterFileWriter,
    QgsRasterLayer,
    QgsRasterPipe,
    QgsRasterRange,
)
from qgis.PyQt.QtCore import Qt, QThread

from ...core.errors import CancelledError, require
from .layer_files import list_layer_files

if TYPE_CHECKING:
    from ...core.raster.source import Source


def get_crs_wkt(crs: QgsCoordinateReferenceSystem) -> str:
    return crs.toWkt(Qgis.CrsWktVariant.PreferredGdal) if crs.isValid() else ""


@dataclass
class RasterInput:
    """A snapshot of a raster layer, from which a worker thread can open it."""

    path: str
    overrides: dict[str, Any]  # keyword arguments of `open_raster`
    # A layer that GDAL cannot read is exported through `pipe` to the temporary file `path`, and
    # `files` lists the files that this layer reads.
    pipe: QgsRasterPipe | None = None
    files: Sequence[Path] = ()

    @property
    def label(self) -> str:
        """The layer's name, for messages and metadata."""
        return self.overrides["label"]

    @classmethod
    def from_layer(cls, layer: QgsRasterLayer, context: QgsProcessingContext) -> RasterInput:
        """Capture the URI, CRS and nodata settings of `layer`. Call this on the main thread."""
        provider = layer.dataProvider()
        bands = range(1, layer.bandCount() + 1)
        overrides = {
            "label": layer.name(),
            "crs": get_crs_wkt(layer.crs()),
            "nodata": {band: _get_unscaled_nodata_ranges(provider, band) for band in bands},
        }
        if provider.name() == "gdal":
            registry = QgsProviderRegistry.instance()
            uri_parts = registry.decodeUri("gdal", provider.dataSourceUri())
            overrides["open_options"] = uri_parts.pop("openOptions", [])
            overrides["ignore_nodata"] = [
                band for band in bands if not provider.useSourceNoDataValue(band)
            ]
            return cls(registry.encodeUri("gdal", uri_parts), overrides)
        require(
            provider.xSize() and provider.ySize(),
            f"{layer.name()} has no cells of a fixed size. Export it to a GeoTIFF first.",
        )
        pipe = QgsRasterPipe()
        pipe.set(provider.clone())
        pipe.moveToThread(None)
        path = QgsProcessingUtils.generateTempFilename("layer.tif", context)
        return cls(path, overrides, pipe, list_layer_files(layer, context))

    def open_source(self, context: QgsProcessingContext, feedback: Any, **options: Any) -> Source:
        """Open the layer as a `Source`. A non-GDAL layer is first exported to a GeoTIFF."""
        from ...core.raster.file import open_raster

        if self.pipe is not None:
            self._export_layer(self.pipe, context, feedback)
            self.pipe = None
        return open_raster(self.path, **options, **self.overrides)

    def _export_layer(
        self, pipe: QgsRasterPipe, context: QgsProcessingContext, feedback: Any
    ) -> None:
        """Write the raster of `pipe` to the temporary GeoTIFF `self.path`."""
        pipe.moveToThread(QThread.currentThread())
        provider = pipe.provider()
        block_feedback = QgsRasterBlockFeedback()
        feedback.canceled.connect(block_feedback.cancel, Qt.ConnectionType.DirectConnection)
        size = provider.xSize(), provider.ySize()
        write_result = QgsRasterFileWriter(self.path).writeRaster(
            pipe,
            *size,
            provider.extent(),
            provider.crs(),
            context.transformContext(),
            block_feedback,
        )
        if feedback.isCanceled():
            raise CancelledError
        require(
            write_result == Qgis.RasterFileWriterResult.Success,
            f"QGIS cannot read {self.label}. Export it to a GeoTIFF first.",
        )


def _get_unscaled_nodata_ranges(provider: Any, band: int) -> list[tuple[float, float]]:
    """Return the user-defined nodata ranges of `band` as (min, max) in stored values.

    Users enter the ranges in scaled values, because those are the values that QGIS displays.
    """
    scale = provider.bandScale(band) or 1
    offset = provider.bandOffset(band)
    tolerance = 0 if (scale, offset) == (1, 0) else 1e-6

    def unscale_range(nodata_range: QgsRasterRange) -> tuple[float, float]:
        """Convert a (min, max) nodata range from displayed values to stored values."""
        minimum = -math.inf if math.isnan(nodata_range.min()) else nodata_range.min()
        maximum = math.inf if math.isnan(nodata_range.max()) else nodata_range.max()
        minimum, maximum = sorted((bound - offset) / scale for bound in (minimum, maximum))
        return minimum - tolerance, maximum + tolerance

    return [unscale_range(nodata_range) for nodata_range in provider.userNoDataValues(band)]
