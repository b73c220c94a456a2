"""The layers, fields and file formats of the output."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from .layer_uri import build_layer_uri

TARGETS_LAYER, COVERAGE_LAYER, MATCHES_LAYER = "targets", "coverage", "matches"


class Field(NamedTuple):
    name: str  # at most ten characters, for shapefiles
    is_text: bool = False


TARGET_FIELDS = (
    Field("class", is_text=True),
    *map(Field, ("score", "width_m", "height_m", "lon", "lat")),
    Field("sensors", is_text=True),
    Field("sar_share"),
    *(Field(name, is_text=True) for name in ("opt_layer", "opt_date", "sar_layer", "sar_date")),
    *map(Field, ("length_m", "bearing", "diameter_m", "area_m2")),
    *(Field(name, is_text=True) for name in ("target_id", "site_id")),
)
FIELD_ALIASES = {
    "width_m": "Extent east-west (m)",
    "height_m": "Extent north-south (m)",
    "length_m": "Deck length (m)",
    "bearing": "Deck bearing (degrees)",
    "diameter_m": "Tank diameter (m)",
    "area_m2": "Footprint area (m²)",
}
# The attributes of `CoverageRegion`, in order.
COVERAGE_FIELDS = (Field("sensors", is_text=True), Field("visibility", is_text=True))
# Added by a review. `found_as` is the detected class, and is empty for a digitized target.
# `found_box` is the detected box of a redrawn target, as WKT in WGS 84.
REVIEW_FIELDS = tuple(
    Field(name, True) for name in ("review", "found_as", "found_box", "review_at", "review_id")
)


@dataclass(frozen=True)
class VectorFormat:
    driver: str
    requires_wgs84: bool = False
    dataset_options: dict[str, str] = field(default_factory=dict)
    layer_options: dict[str, str] = field(default_factory=dict)


VECTOR_FORMATS = {
    # Older QGIS releases warn of later GeoPackage versions.
    ".gpkg": VectorFormat(
        "GPKG", dataset_options={"VERSION": "1.2"}, layer_options={"OVERWRITE": "YES"}
    ),
    ".shp": VectorFormat("ESRI Shapefile"),
    ".geojson": VectorFormat("GeoJSON", requires_wgs84=True, layer_options={"RFC7946": "YES"}),
    ".fgb": VectorFormat("FlatGeobuf"),
    ".kml": VectorFormat("KML", requires_wgs84=True, dataset_options={"NameField": "name"}),
    ".csv": VectorFormat("CSV", requires_wgs84=True, layer_options={"GEOMETRY": "AS_WKT"}),
}


def get_journal_path(output: Path) -> Path:
    return output.with_name(f".{output.name}.resume")


def is_geopackage(path: Path) -> bool:
    return path.suffix.lower() == ".gpkg"


def get_coverage_sidecar_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.coverage.geojson")


def get_coverage_uri(path: Path) -> str:
    """Return the layer that stores the coverage of the result at `path`. It may not exist."""
    if is_geopackage(path):
        return build_layer_uri(path, COVERAGE_LAYER)
    return str(get_coverage_sidecar_path(path))


def get_per_class_destination(output: Path, class_name: str) -> tuple[Path, str]:
    """Return the path and layer name: one layer per class in a GeoPackage, else one file."""
    if is_geopackage(output):
        return output, class_name
    return output.with_name(f"{output.stem}_{class_name}{output.suffix}"), class_name


def list_shapefile_parts(path: Path) -> list[Path]:
    """List the other files of a shapefile, indexes included: a stale one hides new features."""
    suffixes = (".shx", ".dbf", ".prj", ".cpg", ".qix", ".sbn", ".sbx", ".qpj")
    return [path.with_suffix(suffix) for suffix in suffixes if path.suffix.lower() == ".shp"]
