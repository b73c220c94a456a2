"""An image chip around a target, rendered asynchronously in the raster layer's style."""

from __future__ import annotations

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsGeometry,
    QgsMapLayer,
    QgsMapRendererSequentialJob,
    QgsMapSettings,
    QgsPointXY,
    QgsProject,
    QgsRectangle,
)
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QColor, QPainter, QPen, QPixmap, QPolygonF
from qgis.PyQt.QtWidgets import QLabel, QSizePolicy

MIN_CHIP_SIZE_PX = 120


class ChipView(QLabel):
    def __init__(self, modality_title: str) -> None:
        super().__init__(alignment=Qt.AlignmentFlag.AlignCenter)
        self._modality_title = self.caption = modality_title
        self._jobs: list[QgsMapRendererSequentialJob] = []
        self._pending_outline: tuple[QPolygonF, QColor] | None = None
        self.setMinimumSize(MIN_CHIP_SIZE_PX, MIN_CHIP_SIZE_PX)
        # The layout sizes the pixmap, not the reverse.
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)

    def show_target(
        self,
        raster_layer: QgsMapLayer | None,
        geometry: QgsGeometry,
        extent: QgsRectangle,
        crs: QgsCoordinateReferenceSystem,
        color: QColor,
    ) -> None:
        self.clear_chip()
        if raster_layer is None:
            self.setText(f"No {self._modality_title} layer")
            return
        settings = QgsMapSettings()
        settings.setLayers([raster_layer])
        settings.setTransformContext(QgsProject.instance().transformContext())
        settings.setDestinationCrs(crs)
        settings.setOutputSize(self.size())
        settings.setDevicePixelRatio(self.devicePixelRatioF())
        settings.setExtent(extent)
        settings.setBackgroundColor(QColor("black"))
        vertices = [
            settings.mapToPixel().transform(QgsPointXY(vertex)).toQPointF()
            for vertex in geometry.vertices()
        ]
        self._pending_outline = (QPolygonF(vertices), color)
        job = QgsMapRendererSequentialJob(settings)
        job.finished.connect(self._paint_chip)
        self._jobs = [*filter(QgsMapRendererSequentialJob.isActive, self._jobs), job]
        job.start()

    def clear_chip(self) -> None:
        """Clear the image and cancel rendering, so that a stale chip is never displayed."""
        self._pending_outline = None
        self.clear()
        for job in self._jobs:
            job.cancelWithoutBlocking()

    def shut_down(self) -> None:
        self.clear_chip()
        for job in self._jobs:
            job.cancel()
        self._jobs.clear()

    def _paint_chip(self) -> None:
        if self._pending_outline and self.sender() is self._jobs[-1]:
            polygon, color = self._pending_outline
            pixmap = QPixmap.fromImage(self._jobs[-1].renderedImage())
            painter = QPainter(pixmap)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for pen in (QPen(QColor("black"), 3), QPen(color, 1)):
                painter.setPen(pen)
                painter.drawPolygon(polygon)
            caption = painter.fontMetrics().boundingRect(self.caption)
            caption.moveTo(0, 0)
            caption.adjust(0, 0, 10, 4)
            painter.fillRect(caption, QColor(0, 0, 0, 160))
            painter.setPen(QColor("white"))
            painter.drawText(caption, Qt.AlignmentFlag.AlignCenter, self.caption)
            painter.end()
            self.setPixmap(pixmap)
