"""Finds the raster layers that a result was detected in, for its chips."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from qgis.core import QgsFeature, QgsGeometry, QgsMapLayer, QgsProject, QgsRasterLayer

from ...dbf_plugin.core.batch_job import PAIRS_DIRECTORY
from ...dbf_plugin.core.errors import DbfYoloError
from ...dbf_plugin.core.imagery_index import read_imagery_job
from ...dbf_plugin.core.job import to_path_list
from ...dbf_plugin.core.provenance import Provenance, is_same_run
from .decisions import get_attribute
from .files import open_layer, read_provenance
from .result_group import ResultGroup

MAX_OPEN_LAYER_COUNT = 8


def get_input_record(provenance: Provenance, modality: str) -> Provenance:
    return dict(provenance.get("inputs", {}).get(modality, {}))


def _read_pair_provenance(result: ResultGroup, pair_name: object) -> Provenance:
    """Return an empty record if the pair's file is missing or unreadable."""
    with suppress(DbfYoloError):
        return read_provenance(
            open_layer(result.path.parent / PAIRS_DIRECTORY / f"{pair_name}.gpkg")
        )
    return {}


class ImageryLocator:
    """Prefers the project's layers, for their style, and opens other files privately.

    A layer name is the last resort, because the images of two dates often share one.
    """

    def __init__(self) -> None:
        self._opened_layers: dict[str, QgsRasterLayer] = {}
        # The searched area and the provenance of each pair, by the path and time of the merge.
        self._pairs: dict[tuple[Path, object], list[tuple[QgsGeometry, Provenance]]] = {}

    def close_layers(self) -> None:
        self._opened_layers.clear()
        self._pairs.clear()

    def find_for_target(
        self, result: ResultGroup, target: QgsFeature, modality: str
    ) -> QgsMapLayer | None:
        if (layer := result.get_input_layer(modality)) is not None:
            return layer
        provenance = result.provenance
        if pair_name := get_attribute(target, "pair"):  # a batch's merged result
            provenance = _read_pair_provenance(result, pair_name) or provenance
        layer = self._find_indexed_layer(provenance, modality)
        return result.find_raster_layer(modality) if layer is None else layer

    def find_for_date(
        self,
        provenance: Provenance,
        other_provenance: Provenance,
        modality: str,
        center: QgsGeometry,
    ) -> QgsMapLayer | None:
        """Never return a layer that could be the image of `other_provenance`.

        `center`, in WGS 84, selects the pair of a batch's merged result.
        """
        for result in ResultGroup.list_in_project():
            if is_same_run(result.provenance, provenance):
                if (layer := result.get_input_layer(modality)) is not None:
                    return layer
                if pair_provenance := self._find_pair_provenance(result, center):
                    return self._find_indexed_layer(pair_provenance, modality)
        if (layer := self._find_indexed_layer(provenance, modality)) is not None:
            return layer
        name, other_name = (
            get_input_record(record, modality).get("name", "")
            for record in (provenance, other_provenance)
        )
        layers = QgsProject.instance().mapLayersByName(name)
        return layers[0] if len(layers) == 1 and name != other_name else None

    def _find_pair_provenance(self, result: ResultGroup, center: QgsGeometry) -> Provenance:
        key = (result.path, result.provenance.get("created"))
        if key not in self._pairs:
            layer = open_layer(result.path)
            pair_names = sorted(map(str, layer.uniqueValues(layer.fields().indexOf("pair"))))
            records = (_read_pair_provenance(result, name) for name in pair_names)
            self._pairs[key] = [(QgsGeometry.fromWkt(r.get("searched", "")), r) for r in records]
        return next((record for area, record in self._pairs[key] if area.contains(center)), {})

    def _find_indexed_layer(self, provenance: Provenance, modality: str) -> QgsMapLayer | None:
        uris = to_path_list(getattr(read_imagery_job(provenance), modality, None) or [])
        if len(uris) != 1 or not Path(uris[0]).is_file():
            return None
        [path] = uris
        for layer in QgsProject.instance().mapLayers().values():
            if isinstance(layer, QgsRasterLayer) and Path(layer.source()) == Path(path):
                return layer
        layer = self._opened_layers.pop(path, None)
        if layer is None:
            layer = QgsRasterLayer(path, "", "gdal")
        self._opened_layers[path] = layer  # the most recently used is last
        if len(self._opened_layers) > MAX_OPEN_LAYER_COUNT:
            del self._opened_layers[next(iter(self._opened_layers))]
        return layer if layer.isValid() else None
