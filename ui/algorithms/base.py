"""The base class of the algorithms, and the temporary directory for their inputs."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

from qgis.core import (
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputFile,
    QgsProcessingOutputString,
    QgsProcessingParameterDefinition,
)
from qgis.PyQt.QtGui import QIcon

from ...dbf_plugin.core.errors import DbfYoloError, InvalidSettingError, translate_errors
from ...dbf_plugin.core.redaction import redact_secrets
from ..engine.interpreter import EngineMissingError
from ..engine.process import CancelledError
from ..paths import ICON_PATH

Parameters = dict[str, Any]


class TempWorkspace:
    """A temporary directory for layer copies, with the display name of each copy's path."""

    def __init__(self, directory: str) -> None:
        self._directory = Path(directory)
        self.display_names: dict[str, str] = {}

    def get_path(self, name: str, display_name: str | None = None) -> Path:
        if display_name:
            self.display_names[str(self._directory / name)] = display_name
        return self._directory / name


@contextmanager
def create_workspace() -> Iterator[TempWorkspace]:
    """Re-raise errors as QgsProcessingException, with display names for temporary paths."""
    with tempfile.TemporaryDirectory(prefix="dbf-yolo-") as directory:
        workspace = TempWorkspace(directory)
        try:
            with translate_errors():
                yield workspace
        except (DbfYoloError, QgsProcessingException) as error:
            message = str(error)
            for path, display_name in workspace.display_names.items():
                message = message.replace(path, display_name)
            error_type = (
                type(error) if isinstance(error, QgsProcessingException) else QgsProcessingException
            )
            raise error_type(redact_secrets(message)) from None


def reject_input_as_output(output: Path | None, input_paths: Iterable[Path]) -> None:
    """The engine cannot check this, because it receives copies of the input layers."""
    if output is not None and output.resolve() in input_paths:
        raise InvalidSettingError(f"{output} is also an input; choose another output path.")


class EngineAlgorithm(QgsProcessingAlgorithm):
    NAME: ClassVar[str]
    TITLE: ClassVar[str]
    HELP: ClassVar[str]
    REQUIRES_TORCH: ClassVar[bool] = False
    # QGIS 3.44's batch dialog raises a TypeError for any output that is declared as HTML. This
    # parameter's output is declared as a file instead, and the plugin adds it to the viewer.
    HTML_PARAMETER: ClassVar[str] = ""

    def name(self) -> str:
        return self.NAME

    def displayName(self) -> str:
        return self.TITLE

    def shortHelpString(self) -> str:
        return self.HELP

    def tags(self) -> list[str]:
        return ["bridge", "port", "oil tank", "sar", "radar", "sentinel", "object detection"]

    def icon(self) -> QIcon:
        return QIcon(ICON_PATH)

    def createInstance(self) -> EngineAlgorithm:
        return type(self)()

    def initAlgorithm(self, configuration: Parameters | None = None) -> None:
        for definition in self.build_definitions():
            if definition.name() == self.HTML_PARAMETER:
                self.addOutput(QgsProcessingOutputFile(definition.name(), definition.description()))
                self.addParameter(definition, createOutput=False)
            elif isinstance(definition, QgsProcessingParameterDefinition):
                self.addParameter(definition)
            else:
                self.addOutput(definition)
        self.addOutput(QgsProcessingOutputString("SUMMARY", "Summary"))

    def prepareAlgorithm(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> bool:
        try:
            self.read_layers(parameters, context)
        except DbfYoloError as error:
            raise QgsProcessingException(str(error)) from error
        return True

    def processAlgorithm(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Parameters:
        try:
            with create_workspace() as workspace:
                outputs = self.run_task(parameters, context, feedback, workspace)
        except CancelledError:
            return {}
        except QgsProcessingException as error:
            if isinstance(error, EngineMissingError):
                self.request_installation()
            # QGIS prints a traceback for every other exception type, subclasses included.
            raise QgsProcessingException(str(error)) from None
        feedback.pushInfo(outputs["SUMMARY"])
        if (html_path := outputs.get(self.HTML_PARAMETER)) and self.provider() is not None:
            self.provider().html_created.emit(html_path)
        return outputs

    def request_installation(self) -> None:
        """Offer Install in the QGIS window, if there is one."""
        if (provider := self.provider()) is not None:
            provider.installation_required.emit(self.REQUIRES_TORCH)

    def build_definitions(self) -> list[Any]:
        """Return the parameter and output definitions."""
        raise NotImplementedError

    def read_layers(self, parameters: Parameters, context: QgsProcessingContext) -> None:
        """Snapshot the input layers in the main thread; the user may remove them afterwards."""

    def run_task(
        self,
        parameters: Parameters,
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback,
        workspace: TempWorkspace,
    ) -> Parameters:
        """Run the engine task in the worker thread, and return the output values."""
        raise NotImplementedError
