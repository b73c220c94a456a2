"""Paths in the plugin's directory and in the user's QGIS profile."""

from pathlib import Path

from qgis.core import QgsApplication

PLUGIN_DIRECTORY = Path(__file__).resolve().parent.parent
ICON_PATH = str(PLUGIN_DIRECTORY / "resources" / "icon.svg")


def get_profile_directory(name: str) -> Path:
    return Path(QgsApplication.qgisSettingsDirPath(), "dbf_yolo", name)
