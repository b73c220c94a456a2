"""Snapshots of an algorithm's raster and area parameters, convertible to job settings."""

from __future__ import annotations

import hashlib
import shutil
from pathlib import Path

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsFeatureRequest,
    QgsFields,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsRasterLayer,
    QgsReferencedRectangle,
)

from ...dbf_plugin.core.redaction import redact_secrets
from ...dbf_plugin.core.sensors import MODALITIES
from ...dbf_plugin.core.staging import stage_files
from ..results.geodesy import repair_crs
from ..results.vector_io import remap_attributes, write_layer
from .base import Parameters, TempWorkspace
from .parameters import is_set
from .raster_inputs import RasterInput
from .raster_sources import CLOUD_ROLE, COLOR_ROLES, find_item_assets, get_scene_name


class AreaInput:
    def __init__(
        self,
        algorithm: QgsProcessingAlgorithm,
        parameters: Parameters,
        context: QgsProcessingContext,
        default_crs: QgsCoordinateReferenceSystem,
    ) -> None:
        self._extent = self._polygons = None
        self.bounds: QgsReferencedRectangle | None = None
        if is_set(parameters, "AOI"):
            source = algorithm.parameterAsSource(parameters, "AOI", context)
            if source is None:
                raise QgsProcessingException(algorithm.invalidSourceError(parameters, "AOI"))
            features = source.getFeatures(QgsFeatureRequest().setNoAttributes())
            self._polygons = (
                source.sourceName(),
                remap_attributes(features, QgsFields()),
                source.sourceCrs(),
            )
            if not self._polygons[1]:
                raise QgsProcessingException(
                    f"{source.sourceName()} provides no polygons; draw or select some."
                )
            self.bounds = QgsReferencedRectangle(source.sourceExtent(), source.sourceCrs())
        if is_set(parameters, "EXTENT"):
            crs = algorithm.parameterAsExtentCrs(parameters, "EXTENT", context)
            extent = algorithm.parameterAsExtent(parameters, "EXTENT", context)
            self.bounds = self._extent = QgsReferencedRectangle(
                extent, crs if crs.isValid() else default_crs
            )

    def build_job_settings(
        self, workspace: TempWorkspace, cache_directory: Path | None = None
    ) -> Parameters:
        """In `cache_directory`, the same polygons always get the same unmodified file."""
        settings: Parameters = {}
        if self._polygons is not None:
            name, features, crs = self._polygons
            settings["aoi"] = workspace.get_path("area.gpkg", name)
            write_layer(settings["aoi"], "area", features, QgsFields(), crs)
            if cache_directory is not None:
                parts = [repair_crs(crs).toWkt(), *(f.geometry().asWkt() for f in features)]
                path = cache_directory / f"{hashlib.sha256(repr(parts).encode()).hexdigest()}.gpkg"
                if not path.exists():
                    cache_directory.mkdir(parents=True, exist_ok=True)
                    with stage_files(cache_directory) as staging_directory:
                        shutil.copyfile(settings["aoi"], staging_directory / path.name)
                settings["aoi"], workspace.display_names[str(path)] = path, name
        if (extent := self._extent) is not None:
            settings["extent"] = [
                extent.xMinimum(),
                extent.yMinimum(),
                extent.xMaximum(),
                extent.yMaximum(),
            ]
            settings["extent_crs"] = repair_crs(extent.crs()).toWkt()
        return settings


class ImageryInputs:
    def __init__(
        self,
        algorithm: QgsProcessingAlgorithm,
        parameters: Parameters,
        context: QgsProcessingContext,
    ) -> None:
        layers = {
            name.lower(): read_raster_layer(algorithm, parameters, name, context)
            for name in ("OPTICAL", "SAR", "CLOUD_MASK")
            if is_set(parameters, name) and algorithm.parameterDefinition(name)
        }
        self.rasters = {name: RasterInput(layers[name]) for name in MODALITIES if name in layers}
        # The files of each job setting.
        self._inputs = {name: [raster] for name, raster in self.rasters.items()}
        if "optical" in layers and not parameters.get("OPTICAL_BANDS"):
            if assets := find_item_assets(layers["optical"], context.project()):
                self._inputs["optical"] = [RasterInput(assets[role]) for role in COLOR_ROLES]
                self.rasters["optical"] = self._inputs["optical"][0]
                self.rasters["optical"].name = get_scene_name(layers["optical"])
            if CLOUD_ROLE in assets and algorithm.parameterDefinition("CLOUD_MASK"):
                layers.setdefault("cloud_mask", assets[CLOUD_ROLE])
        if "cloud_mask" in layers:
            self._inputs["cloud_mask"] = [RasterInput(layers["cloud_mask"])]
        extents = (raster.extent for raster in self.rasters.values())
        crs = next((extent.crs() for extent in extents), QgsCoordinateReferenceSystem())
        self._area = AreaInput(algorithm, parameters, context, crs)
        self._transform_context = context.transformContext()

    def build_job_settings(
        self, workspace: TempWorkspace, feedback: QgsProcessingFeedback
    ) -> Parameters:
        settings = self._area.build_job_settings(workspace)
        # A non-file layer is fetched over the area of interest, else over the other raster.
        files_first = sorted(self.rasters.values(), key=lambda raster: not raster.is_file)
        if not files_first:
            return settings
        bounds = files_first[0].extent if self._area.bounds is None else self._area.bounds
        for setting, rasters in self._inputs.items():
            paths = []
            for raster, suffix in zip(rasters, COLOR_ROLES if len(rasters) > 1 else [""]):
                stem = workspace.get_path(suffix or setting)
                paths.append(raster.prepare_file(stem, bounds, self._transform_context, feedback))
                if paths[-1].startswith(str(stem)):
                    workspace.display_names[paths[-1]] = raster.name
            settings[setting] = paths if len(paths) > 1 else paths[0]
        for modality, raster in self.rasters.items():
            settings[f"{modality}_name"] = raster.name
        if "optical" in self.rasters:
            is_stacked = len(self._inputs["optical"]) > 1
            displayed_bands = self.rasters["optical"].displayed_bands
            settings["displayed_bands"] = [1, 2, 3] if is_stacked else displayed_bands
        return settings


def read_raster_layer(
    algorithm: QgsProcessingAlgorithm,
    parameters: Parameters,
    name: str,
    context: QgsProcessingContext,
) -> QgsRasterLayer:
    layer = algorithm.parameterAsRasterLayer(parameters, name, context)
    if layer is None or not layer.isValid():
        raise QgsProcessingException(redact_secrets(algorithm.invalidRasterError(parameters, name)))
    return layer
