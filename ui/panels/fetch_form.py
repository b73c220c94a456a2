"""The dates, catalogue and download directory of "Find imagery"."""

from __future__ import annotations

import os
from pathlib import Path
from urllib.parse import urlsplit

from qgis.gui import QgsFileWidget
from qgis.PyQt.QtCore import QDate, Qt, pyqtSignal
from qgis.PyQt.QtWidgets import QCheckBox, QDateEdit, QFormLayout, QLineEdit, QWidget

from ...dbf_plugin.core.fetch_job import DEFAULT_CATALOG, SINGLE_DATE_RADIUS_DAYS
from ...dbf_plugin.core.redaction import redact_secrets
from ..paths import get_profile_directory
from ..settings import read_setting, write_setting
from .widgets import create_label


class FetchForm(QWidget):
    query_changed = pyqtSignal()

    def __init__(self) -> None:
        super().__init__()
        today = QDate.currentDate()
        self.date = _create_date_edit(today.addDays(-SINGLE_DATE_RADIUS_DAYS), "Date")
        self.date.setToolTip(
            f"Without an end date, {SINGLE_DATE_RADIUS_DAYS} days before and after are searched"
        )
        self.end_date = _create_date_edit(today, "End date")
        self.end_date.setEnabled(False)
        self.range_checkbox = QCheckBox("Until", accessibleName="Search a date range")
        self.catalog = QLineEdit(read_setting("catalog", ""), clearButtonEnabled=True)
        self.catalog.setPlaceholderText("Planetary Computer")
        self.catalog.setToolTip("The URL of a STAC API, or the URL or path of a catalog.json")
        self.directory = QgsFileWidget()
        self.directory.setStorageMode(QgsFileWidget.StorageMode.GetDirectory)
        self.directory.setFilePath(read_setting("imagery_directory", ""))
        self.directory.lineEdit().setPlaceholderText("The QGIS profile")
        self.privacy_label = create_label()
        layout = QFormLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addRow("Date", self.date)
        layout.addRow(self.range_checkbox, self.end_date)
        layout.addRow("Catalogue", self.catalog)
        layout.addRow("Save in", self.directory)
        layout.addRow(self.privacy_label)

        self.range_checkbox.toggled.connect(self.end_date.setEnabled)
        self.catalog.textChanged.connect(self._show_recipient)
        self.directory.fileChanged.connect(lambda path: write_setting("imagery_directory", path))
        for signal in (
            self.date.dateChanged,
            self.end_date.dateChanged,
            self.range_checkbox.toggled,
            self.catalog.textChanged,
        ):
            signal.connect(self.query_changed)
        self._show_recipient()

    def get_date(self) -> str:
        """Return DATE or DATE/DATE."""
        edits = [self.date, self.end_date] if self.range_checkbox.isChecked() else [self.date]
        return "/".join(edit.date().toString(Qt.DateFormat.ISODate) for edit in edits)

    def get_catalog(self) -> str:
        return self.catalog.text().strip() or DEFAULT_CATALOG

    def get_directory(self) -> Path:
        """A relative path is resolved in the default directory, not in QGIS's working one."""
        path: str = self.directory.filePath().strip()
        return get_profile_directory("imagery") / os.path.expanduser(path)  # noqa: PTH111

    def save_catalog(self) -> None:
        """Store the catalogue without credentials, so that it stays the recipient of the area."""
        write_setting("catalog", redact_secrets(self.catalog.text().strip()))

    def _show_recipient(self) -> None:
        try:
            host = urlsplit(self.get_catalog()).hostname
        except ValueError:  # an incomplete IPv6 address
            host = None
        self.privacy_label.setText(
            f"Search sends the area and the dates to {host or 'the catalogue'}. The area is the "
            "one chosen above, or else the map view."
        )


def _create_date_edit(date: QDate, name: str) -> QDateEdit:
    return QDateEdit(date, calendarPopup=True, displayFormat="yyyy-MM-dd", accessibleName=name)
