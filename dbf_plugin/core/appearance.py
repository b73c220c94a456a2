"""Titles, legends and QGIS styles."""

from __future__ import annotations

from collections.abc import Mapping
from xml.etree.ElementTree import Element, SubElement, tostring  # nosec B405: writes only

from .classes import TARGET_CLASSES, Color
from .formats import FIELD_ALIASES
from .observation import CLOUD

Legend = Mapping[str, tuple[str, Color]]  # the title and color of each value of a field

CLASS_TITLES = {target_class.name: target_class.title for target_class in TARGET_CLASSES}
CLASS_COLORS = {target_class.name: target_class.color for target_class in TARGET_CLASSES}
CLASS_LEGEND = {name: (title, CLASS_COLORS[name]) for name, title in CLASS_TITLES.items()}
METRIC_TITLES = {
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "ap50": "AP50",
    "ap50_95": "AP50-95",
}
OUTCOME_LEGEND = {
    "hit": ("Hits", (0, 200, 120)),
    "miss": ("Misses", (255, 80, 220)),
    "false_alarm": ("False alarms", (255, 140, 0)),
    "unobserved": ("Not observable", (190, 190, 190)),
}
COVERAGE_LEGEND = {
    "both": ("Optical and SAR", (120, 220, 120)),
    "optical": ("Optical only", (255, 170, 60)),
    "sar": ("SAR only", (190, 130, 255)),
    CLOUD: ("Under cloud", (40, 110, 220)),  # a white hatch would vanish on the cloud
}
# Selects the `COVERAGE_LEGEND` key. `attribute` is NULL for a layer that has no `visibility`.
COVERAGE_EXPRESSION = (
    f"if(attribute($currentfeature, 'visibility') = '{CLOUD}', '{CLOUD}', \"sensors\")"
)


def build_symbol_properties(color: Color, is_point: bool = False) -> dict[str, str]:
    """Return the properties of a QGIS simple marker, or of a nearly transparent simple fill."""
    rgb = ",".join(map(str, color))
    if is_point:
        return {"color": f"{rgb},255", "outline_color": "0,0,0,255", "size": "2.4"}
    return {
        "color": f"{rgb},25",
        "outline_color": f"{rgb},255",
        "outline_width": "0.45",
        "joinstyle": "miter",
    }


def build_coverage_properties(category: str) -> dict[str, str]:
    """Return the simple fill of a `COVERAGE_LEGEND` key: hatched for cloud, else a dashed edge."""
    color = COVERAGE_LEGEND[category][1]
    properties = build_symbol_properties(color)
    if category == CLOUD:
        return {**properties, "style": "diagonal_x", "color": properties["outline_color"]}
    return {**properties, "style": "no", "outline_style": "dash"}


def build_qml(field_name: str, legend: Legend, is_point: bool = False) -> str:
    """Return a categorized QGIS style for `field_name`, with the field aliases."""
    categories = {
        value: (title, build_symbol_properties(color, is_point))
        for value, (title, color) in legend.items()
    }
    return _build_categorized_qml(field_name, categories, is_point)


def build_coverage_qml() -> str:
    categories = {
        value: (title, build_coverage_properties(value))
        for value, (title, _) in COVERAGE_LEGEND.items()
    }
    return _build_categorized_qml(COVERAGE_EXPRESSION, categories, False)


def _build_categorized_qml(
    expression: str, categories: Mapping[str, tuple[str, dict[str, str]]], is_point: bool
) -> str:
    symbol_type, layer_class = ("marker", "SimpleMarker") if is_point else ("fill", "SimpleFill")
    root = Element("qgis", version="3.22.0", styleCategories="Symbology|Fields")
    renderer = SubElement(root, "renderer-v2", type="categorizedSymbol", attr=expression)
    entries, symbols = SubElement(renderer, "categories"), SubElement(renderer, "symbols")
    for index, (value, (title, properties)) in enumerate(categories.items()):
        SubElement(entries, "category", value=value, label=title, symbol=str(index))
        symbol = SubElement(symbols, "symbol", name=str(index), type=symbol_type)
        layer = SubElement(symbol, "layer", {"class": layer_class})
        options = SubElement(layer, "Option", type="Map")
        for name, setting in properties.items():
            SubElement(options, "Option", type="QString", name=name, value=setting)
    aliases = SubElement(root, "aliases")
    for field_name, alias in FIELD_ALIASES.items():
        SubElement(aliases, "alias", field=field_name, name=alias)
    return tostring(root, "unicode")
