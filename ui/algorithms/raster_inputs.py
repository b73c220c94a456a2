"""Converts a QGIS raster layer to a file that the engine can open."""

from __future__ import annotations

from pathlib import Path

from qgis.core import (
    QgsCoordinateTransform,
    QgsCoordinateTransformContext,
    QgsCsException,
    QgsMultiBandColorRenderer,
    QgsPointXY,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProviderRegistry,
    QgsRasterBlockFeedback,
    QgsRasterFileWriter,
    QgsRasterLayer,
    QgsRasterPipe,
    QgsRectangle,
    QgsReferencedRectangle,
)
from qgis.PyQt.QtCore import Qt

from ...dbf_plugin.core.redaction import redact_secrets
from ..results.geodesy import create_distance_calculator, repair_crs
from .raster_sources import get_gdal_uri

# QGIS may have drivers for these that the engine's GDAL lacks.
PROPRIETARY_SUFFIXES = (".ecw", ".sid")
COPY_PIXEL_M = 5
COPY_MARGIN_M = 320
MAX_COPY_KM2 = 2500


class RasterInput:
    """A snapshot taken in the main thread. It keeps no reference to the layer."""

    def __init__(self, layer: QgsRasterLayer) -> None:
        provider, renderer = layer.dataProvider(), layer.renderer()
        self.name, self.layer_source = redact_secrets(layer.name()), layer.source()
        is_gdal = layer.providerType() == "gdal"
        # With `authcfg` expanded, the URI holds credentials. It is passed only through a pipe.
        self._uri = get_gdal_uri(provider.dataSourceUri(True)) if is_gdal else ""
        parts = QgsProviderRegistry.instance().decodeUri("gdal", self.layer_source)
        self._open_options = list(parts.get("openOptions") or [])
        self.extent = QgsReferencedRectangle(layer.extent(), layer.crs())
        self.displayed_bands = None
        if isinstance(renderer, QgsMultiBandColorRenderer):
            bands = [renderer.redBand(), renderer.greenBand(), renderer.blueBand()]
            # [1, 2, 3] is QGIS's default for any stack, so it does not identify the bands.
            self.displayed_bands = bands if bands != [1, 2, 3] and min(bands) > 0 else None
        self._overrides: dict[str, object] = {}
        if layer.crs().isValid() and layer.crs() != provider.crs():
            self._overrides["outputSRS"] = repair_crs(layer.crs()).toWkt()
        if nodata_ranges := provider.userNoDataValues(1):
            self._overrides["noData"] = nodata_ranges[0].min()
        self._source_nodata = (
            provider.sourceNoDataValue(1)
            if nodata_ranges
            and provider.useSourceNoDataValue(1)
            and provider.sourceHasNoDataValue(1)
            else None
        )
        self._requires_vrt = bool(self._overrides or self._open_options)
        self.is_file = is_gdal and not (
            self._uri.lower().endswith(PROPRIETARY_SUFFIXES)
            or self._uri.startswith("/vsimem/")
            or parts.get("credentialOptions")  # these are set only in QGIS's process
            or (self._requires_vrt and redact_secrets(self._uri) != self._uri)  # a VRT would leak
        )
        self._provider = None if self.is_file else provider.clone()

    def prepare_file(
        self,
        path_stem: Path,
        area: QgsReferencedRectangle,
        transform_context: QgsCoordinateTransformContext,
        feedback: QgsProcessingFeedback,
    ) -> str:
        """Return the source itself, a VRT with the layer's overrides, or a copy of `area`."""
        if not self.is_file:
            return self._copy_to_geotiff(f"{path_stem}.tif", area, transform_context, feedback)
        if self._requires_vrt:  # for open options, or a CRS or nodata value set on the layer
            from osgeo import gdal

            path = Path(f"{path_stem}.vrt")
            dataset = gdal.OpenEx(self._uri, gdal.OF_RASTER, open_options=self._open_options)
            gdal.Translate(str(path), dataset, **self._overrides)
            if self._source_nodata is not None:  # skipped pixels get the overriding nodata value
                vrt_xml = path.read_text("utf-8").replace("SimpleSource", "ComplexSource")
                closing_xml = f"<NODATA>{self._source_nodata}</NODATA></ComplexSource>"
                path.write_text(vrt_xml.replace("</ComplexSource>", closing_xml), "utf-8")
            return str(path)
        return self._uri

    def _copy_to_geotiff(
        self,
        path: str,
        area: QgsReferencedRectangle,
        transform_context: QgsCoordinateTransformContext,
        feedback: QgsProcessingFeedback,
    ) -> str:
        crs = repair_crs(self.extent.crs())
        try:
            extent = QgsCoordinateTransform(
                area.crs(), crs, transform_context
            ).transformBoundingBox(area)
        except QgsCsException:
            extent = QgsRectangle()
        extent = extent.intersect(self.extent)
        if extent.isEmpty():
            raise QgsProcessingException(
                f"The area does not intersect {self.name}; choose an area within its extent."
            )
        width_m, height_m = self._measure_size_m(extent, transform_context)
        if not width_m * height_m <= MAX_COPY_KM2 * 1e6:
            raise QgsProcessingException(
                f"The area of {self.name} to fetch is over the limit of {MAX_COPY_KM2:,} km²; "
                "choose a smaller area."
            )
        scale = 1 + 2 * COPY_MARGIN_M / max(width_m, height_m)
        extent.scale(scale)
        column_count, row_count = (
            max(1, round(size_m * scale / COPY_PIXEL_M)) for size_m in (width_m, height_m)
        )

        feedback.pushInfo(f"Fetching {column_count} x {row_count} pixels of {self.name}.")
        pipe, block_feedback = QgsRasterPipe(), QgsRasterBlockFeedback()
        pipe.set(self._provider)
        feedback.canceled.connect(block_feedback.cancel, Qt.ConnectionType.DirectConnection)
        error_code = QgsRasterFileWriter(path).writeRaster(
            pipe, column_count, row_count, extent, crs, transform_context, block_feedback
        )
        if (error_code or block_feedback.errors()) and not feedback.isCanceled():
            reason = (
                block_feedback.errors()[0]
                if block_feedback.errors()
                else f"error {int(error_code)}"
            )
            raise QgsProcessingException(
                f"{self.name} could not be fetched ({reason}); check that the layer renders, and "
                "the free disk space."
            )
        return path

    def _measure_size_m(
        self, extent: QgsRectangle, transform_context: QgsCoordinateTransformContext
    ) -> tuple[float, float]:
        calculator = create_distance_calculator(self.extent.crs(), transform_context)
        # Measure one short segment: the end points of a global extent coincide.
        center, segment_count = extent.center(), 100
        east = QgsPointXY(center.x() + extent.width() / segment_count, center.y())
        north = QgsPointXY(center.x(), center.y() + extent.height() / segment_count)
        return segment_count * calculator.measureLine(
            center, east
        ), segment_count * calculator.measureLine(center, north)
