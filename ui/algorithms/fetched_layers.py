"""Names and styles the layers of a fetched pair."""

from __future__ import annotations

from typing import ClassVar

from qgis.core import (
    QgsContrastEnhancement,
    QgsProcessingLayerPostProcessorInterface,
    QgsRasterLayer,
    QgsRasterMinMaxOrigin,
)

from ...dbf_plugin.core.fetch_job import FetchResult


def get_layer_names(result: FetchResult) -> tuple[str, str]:
    """Return the names of the optical and SAR layers."""
    pair, suffix = result.pair, " (cloud filled)" if len(result.optical_dates) > 1 else ""
    return (
        f"Optical {pair['optical_date']}{suffix}",
        f"SAR {pair['sar_date']} {pair['sar_product']} {pair['polarization']}",
    )


def apply_percentile_stretch(layer: QgsRasterLayer) -> None:
    """QGIS's default for one band is the full range, in which linear backscatter is black."""
    layer.setContrastEnhancement(
        QgsContrastEnhancement.ContrastEnhancementAlgorithm.StretchToMinimumMaximum,
        QgsRasterMinMaxOrigin.Limits.CumulativeCut,
    )


class StretchPostProcessor(QgsProcessingLayerPostProcessorInterface):
    _instances: ClassVar[list[StretchPostProcessor]] = []

    @classmethod
    def create_retained(cls) -> StretchPostProcessor:
        """Keep a reference, because QGIS does not prevent collection of the Python wrapper."""
        cls._instances.append(cls())
        return cls._instances[-1]

    def postProcessLayer(self, layer: QgsRasterLayer, *_: object) -> None:
        apply_percentile_stretch(layer)
