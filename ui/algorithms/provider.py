"""The Processing provider."""

from qgis.core import QgsProcessingProvider
from qgis.PyQt.QtCore import pyqtSignal
from qgis.PyQt.QtGui import QIcon

from ..paths import ICON_PATH
from .batch import BatchAlgorithm
from .chips import ChipsAlgorithm
from .compare import CompareAlgorithm
from .detect import DetectAlgorithm
from .evaluate import EvaluateAlgorithm
from .export import ExportAlgorithm
from .fetch import FetchAlgorithm
from .report import ReportAlgorithm
from .sites import SitesAlgorithm
from .train import TrainAlgorithm


class Provider(QgsProcessingProvider):
    installation_required = pyqtSignal(bool)  # True for the training libraries
    html_created = pyqtSignal(str)  # the path of a report
    results_created = pyqtSignal(list)  # the paths of results for the dock to open

    def id(self) -> str:
        return "dbfyolo"

    def name(self) -> str:
        return "DBF-YOLO"

    def icon(self) -> QIcon:
        return QIcon(ICON_PATH)

    def loadAlgorithms(self) -> None:
        for algorithm_class in (
            DetectAlgorithm,
            BatchAlgorithm,
            SitesAlgorithm,
            CompareAlgorithm,
            ReportAlgorithm,
            ExportAlgorithm,
            EvaluateAlgorithm,
            ChipsAlgorithm,
            TrainAlgorithm,
            FetchAlgorithm,
        ):
            self.addAlgorithm(algorithm_class())
