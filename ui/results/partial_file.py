"""The GeoPackage of an unfinished run, written from the first preview to survive a crash."""

from __future__ import annotations

import json
import math
from collections import defaultdict
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransformContext,
    QgsFeature,
    QgsGeometry,
    QgsWkbTypes,
)

from ...dbf_plugin.core.classes import CLASS_NAMES
from ...dbf_plugin.core.formats import (
    COVERAGE_FIELDS,
    COVERAGE_LAYER,
    REVIEW_FIELDS,
    TARGET_FIELDS,
    TARGETS_LAYER,
)
from ...dbf_plugin.core.observation import CLOUD, Observation, is_observable
from ...dbf_plugin.core.provenance import get_provenance_path
from ...dbf_plugin.core.task_results import Preview
from .files import open_layer
from .geodesy import create_distance_calculator, to_wgs84_wkt
from .vector_io import to_qgs_fields, write_layer

LAYER_SCHEMAS = {
    TARGETS_LAYER: (TARGET_FIELDS + REVIEW_FIELDS, QgsWkbTypes.Type.Polygon),
    COVERAGE_LAYER: (COVERAGE_FIELDS, QgsWkbTypes.Type.MultiPolygon),
}
EMPTY_POLYGON_WKT = "POLYGON EMPTY"


class PartialFile:
    """Methods raise OSError if the file cannot be written."""

    def __init__(self, path: Path, first_preview: Preview) -> None:
        self.path = path
        self.provenance = {**first_preview.provenance, "partial": True}
        self._crs = QgsCoordinateReferenceSystem.fromWkt(first_preview.crs)
        for name, (fields, geometry_type) in LAYER_SCHEMAS.items():
            write_layer(path, name, [], to_qgs_fields(fields), self._crs, geometry_type)
        self._layers = {name: open_layer(path, name) for name in LAYER_SCHEMAS}
        self._calculator = create_distance_calculator(self._crs, QgsCoordinateTransformContext())
        self._km2_by_condition: dict[tuple[str, str | None], float] = defaultdict(float)
        self._write_provenance(EMPTY_POLYGON_WKT)

    def append_preview(self, preview: Preview) -> None:
        """Record what was not observed first, so that no count is ever displayed without it."""
        for wkt, sensors, visibility, *_ in preview.coverage_rows:
            area_km2 = self._calculator.measureArea(QgsGeometry.fromWkt(wkt)) / 1e6
            self._km2_by_condition[str(sensors), str(visibility) if visibility else None] += (
                area_km2
            )
        self._write_provenance(EMPTY_POLYGON_WKT)
        self._append_rows(COVERAGE_LAYER, preview.coverage_rows)
        self._append_rows(TARGETS_LAYER, preview.target_rows)

    def finalize(self) -> Path:
        """Close the file, record the processed area in its provenance, and return its path."""
        regions = [feature.geometry() for feature in self._layers[COVERAGE_LAYER].getFeatures()]
        processed_area_wkt = to_wgs84_wkt(QgsGeometry.unaryUnion(regions), self._crs)
        self.close()
        self._write_provenance(processed_area_wkt or EMPTY_POLYGON_WKT)
        return self.path

    def close(self) -> None:
        self._layers.clear()

    def delete_files(self) -> None:
        with suppress(OSError):  # fails on Windows while a renderer has the file open
            for file in sorted(self.path.parent.glob(f"{self.path.name}*")):
                file.unlink()

    def _append_rows(self, layer_name: str, rows: list[list[object]]) -> None:
        layer, features = self._layers[layer_name], []
        for wkt, *values in rows:
            feature = QgsFeature(layer.fields())
            feature.setGeometry(QgsGeometry.fromWkt(wkt))
            for index, value in enumerate(values, 1):  # index 0 is the primary key
                if not (isinstance(value, float) and math.isnan(value)):
                    feature.setAttribute(index, value)
            features.append(feature)
        if not layer.dataProvider().addFeatures(features)[0]:
            raise OSError(layer.dataProvider().lastError())

    def _measure_observation(self) -> Observation:
        """Measure the ground processed so far. Nodata cannot be told from unprocessed ground."""
        areas = self._km2_by_condition.items()
        return Observation(
            sum(km2 for _, km2 in areas),
            sum(km2 for (_, visibility), km2 in areas if visibility == CLOUD),
            0,
            {
                name: sum(km2 for condition, km2 in areas if not is_observable(name, *condition))
                for name in CLASS_NAMES
            },
        )

    def _write_provenance(self, processed_area_wkt: str) -> None:
        observation = asdict(self._measure_observation())
        self.provenance = {
            **self.provenance,
            "searched": processed_area_wkt,
            "observation": observation,
        }
        path = get_provenance_path(self.path)
        temp_path = path.with_name(f"{path.name}.tmp")  # the GUI thread may be reading `path`
        temp_path.write_text(json.dumps(self.provenance), "utf-8")
        with suppress(PermissionError):  # on Windows, during that read; the next preview retries
            temp_path.replace(path)
