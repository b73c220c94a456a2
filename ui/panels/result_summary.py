"""States a result's model, the ground that it could not observe, and what else the map shows."""

from __future__ import annotations

from qgis.PyQt.QtWidgets import QWidget

from ..results.observation import describe_observation, has_gaps
from ..results.result_group import ResultGroup
from .widgets import create_column, create_label, set_label_text

# Both colors are set, so that the text is legible in a dark theme.
WARNING_STYLE = "background: #ffe9a8; color: #3d2e00; padding: 5px; font-weight: bold"


class ResultSummary(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.model_label, self.observation_label, self.map_label = labels = [
            create_label() for _ in range(3)
        ]
        self.map_label.setStyleSheet(WARNING_STYLE)
        create_column(self, *labels, with_margins=False)

    def set_result(self, result: ResultGroup | None, other_visible_titles: list[str]) -> None:
        self.setVisible(result is not None)
        if result is None:
            return
        provenance = result.provenance
        model = provenance.get("model") or {}
        model_text = model and f"{model.get('name')} ({str(model.get('sha256'))[:8]})"
        self.model_label.setText(f"Model: {model_text or 'not recorded'}")
        self.observation_label.setText("\n".join(describe_observation(provenance)))
        self.observation_label.setStyleSheet(WARNING_STYLE if has_gaps(provenance) else "")
        sentences = [] if result.is_visible else ["This result is hidden in the Layers panel."]
        if other_visible_titles:
            titles = "; ".join(other_visible_titles)
            sentences.append(f"Shown on the map, but not counted or exported: {titles}.")
        set_label_text(self.map_label, "\n".join(sentences))
