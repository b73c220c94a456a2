"""Renderers for result layers: high-contrast outlines with a nearly transparent fill."""

from __future__ import annotations

from qgis.core import (
    QgsFeatureRenderer,
    QgsFillSymbol,
    QgsGraduatedSymbolRenderer,
    QgsProperty,
    QgsRenderContext,
    QgsRendererRange,
    QgsSingleSymbolRenderer,
    QgsSymbolLayer,
    QgsVectorLayer,
)
from qgis.PyQt.QtXml import QDomDocument

from ...dbf_plugin.core.appearance import CLASS_COLORS, build_symbol_properties
from ...dbf_plugin.core.classes import Color
from ...dbf_plugin.core.formats import FIELD_ALIASES
from ...dbf_plugin.core.inventory_jobs import SITE_FIELD_ALIASES
from ...dbf_plugin.core.review import ACCEPTED, REJECTED

SAR_SHARE_RANGES = (
    (0, 0.4, "Mostly optical", (255, 170, 60)),
    (0.4, 0.7, "Both", (255, 255, 255)),
    (0.7, 1, "Mostly SAR", (190, 130, 255)),
)


def create_class_renderer(class_name: str) -> QgsFeatureRenderer:
    return QgsSingleSymbolRenderer(_create_target_symbol(CLASS_COLORS[class_name]))


def create_sar_share_renderer() -> QgsFeatureRenderer:
    ranges = [
        QgsRendererRange(lower, upper, _create_target_symbol(color), title)
        for lower, upper, title, color in SAR_SHARE_RANGES
    ]
    # A digitized target has a NULL `sar_share`, and must still be rendered.
    return QgsGraduatedSymbolRenderer('coalesce("sar_share", 0.5)', ranges)


def apply_qml(layer: QgsVectorLayer, qml: str) -> None:
    document = QDomDocument()
    document.setContent(qml)
    layer.importNamedStyle(document, QgsVectorLayer.StyleCategory.Symbology)
    apply_field_aliases(layer)
    layer.triggerRepaint()


def show_change_reviews(layer: QgsVectorLayer) -> None:
    """Hide the rejected changes, whatever the layer's symbols are."""
    is_shown = QgsProperty.fromExpression(f"coalesce(\"review\", '') <> '{REJECTED}'")
    for symbol in layer.renderer().symbols(QgsRenderContext()):
        for symbol_layer in symbol.symbolLayers():
            symbol_layer.setDataDefinedProperty(
                QgsSymbolLayer.Property.PropertyLayerEnabled, is_shown
            )
    layer.triggerRepaint()


def apply_field_aliases(layer: QgsVectorLayer) -> None:
    for name, alias in {**FIELD_ALIASES, **SITE_FIELD_ALIASES}.items():
        if (index := layer.fields().indexOf(name)) >= 0:
            layer.setFieldAlias(index, alias)


def _create_target_symbol(color: Color) -> QgsFillSymbol:
    """Return a fill symbol whose stroke width doubles for accepted targets."""
    properties = build_symbol_properties(color)
    symbol = QgsFillSymbol.createSimple(properties)
    width_expression = f"if(\"review\" = '{ACCEPTED}', 2, 1) * {properties['outline_width']}"
    symbol.symbolLayer(0).setDataDefinedProperty(
        QgsSymbolLayer.Property.PropertyStrokeWidth, QgsProperty.fromExpression(width_expression)
    )
    return symbol
