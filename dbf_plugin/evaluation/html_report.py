"""The evaluation report: metrics, precision-recall curves and a gallery of errors."""

from html import escape
from pathlib import Path

import numpy as np
import shapely

from ..arrays import Array
from ..core.appearance import CLASS_TITLES, METRIC_TITLES, OUTCOME_LEGEND
from ..core.classes import MIN_TANK_DIAMETER_M, PORT, TANK, TARGET_CLASSES
from ..core.job import MIN_SAVED_SCORE
from ..geometry.crs import WGS84
from ..reports.chips import ChipRenderer, open_chip_renderer
from ..reports.page import (
    render_card,
    render_gallery,
    render_notice,
    render_page,
    render_table,
    write_page,
)
from ..vector.table import Table
from .class_metrics import ClassMetrics
from .metrics import MIN_RELIABLE_INSTANCE_COUNT, RECALL_LEVELS
from .outcomes import FALSE_ALARM, MISS

PLOT_SIZE_PX = 240
# The SVG dash pattern of each plotted curve, by its index in `COCO_IOUS`: IoU 0.5 and 0.75.
CURVE_DASH_PATTERNS = {0: "none", 5: "4 3"}
MAX_CARDS_PER_CLASS = 12  # for each outcome
COUNT_COLUMN_TITLES = ("Class", "Truth", "Hits", "Misses", "False alarms", "Not observable")
METRIC_COLUMN_TITLES = ("Class", "Threshold", *METRIC_TITLES.values())
THRESHOLD_COLUMN_TITLES = ("Class", "Best threshold", "F1 at best", "Lowest saved score")
STYLESHEET = "svg.plot { font-size: 12px; width: 280px } figure path { stroke-width: 1.8 }"
METHOD_DESCRIPTION = (
    "A hit (true positive) intersects its truth, and for a port or a tank their upright boxes have "
    f"an IoU of at least {TARGET_CLASSES[PORT].match_iou} or {TARGET_CLASSES[TANK].match_iou}, "
    f"unless the truth is a point. Tanks under {MIN_TANK_DIAMETER_M:g} m are ignored. Undetected "
    "truth where its class was not observable (cloud, no data, or tanks in SAR alone) is not "
    "counted as missed. AP follows the COCO protocol over every score in the layer, and is "
    "undefined for truth points. Classes absent from the truth are not evaluated. A metric on "
    f"fewer than {MIN_RELIABLE_INSTANCE_COUNT} targets is only indicative."
)


def write_report(
    path: Path,
    facts: dict[str, str],
    notices: list[str],
    metrics_by_class: dict[str, ClassMetrics],
    matches: Table,
    targets: Table,
) -> None:
    """`facts` are listed in the header. `targets` locates the imagery of the gallery."""
    count_rows = [_format_counts_row(*item) for item in metrics_by_class.items()]
    metric_rows = [_format_metrics_row(*item) for item in metrics_by_class.items()]
    plots = "".join(
        _render_plot(CLASS_TITLES[name], metrics.precision_curves)
        for name, metrics in metrics_by_class.items()
        if metrics.precision_curves is not None
    )
    sections = [
        *map(render_notice, notices),
        f"<h2>Counts</h2>{render_table(COUNT_COLUMN_TITLES, count_rows)}",
        f"<h2>Metrics</h2>{render_table(METRIC_COLUMN_TITLES, metric_rows)}",
        _render_best_thresholds(metrics_by_class),
    ]
    if plots:
        sections.append(
            "<h2>Precision and recall</h2><p>The solid curve is at IoU 0.5, and the dashed one at "
            f"0.75.</p><p>{plots}</p>"
        )
    with open_chip_renderer(targets) as renderer:
        galleries = [_render_errors(matches, outcome, renderer) for outcome in (MISS, FALSE_ALARM)]
        if any(galleries):
            sections += [*map(render_notice, renderer.notices), *galleries]
    sections.append(f"<h2>Method</h2><p>{escape(METHOD_DESCRIPTION)}</p>")
    write_page(path, render_page("DBF-YOLO evaluation", facts, "".join(sections), STYLESHEET))


def _format_counts_row(class_name: str, metrics: ClassMetrics) -> list[str]:
    counts = metrics.counts
    return [
        CLASS_TITLES[class_name],
        f"{counts.instance_count + metrics.unobserved_count:,}",
        f"{counts.true_positives:,}",
        f"{counts.false_negatives:,}",
        f"{counts.false_positives:,}",
        f"{metrics.unobserved_count:,}",
    ]


def _format_metrics_row(class_name: str, metrics: ClassMetrics) -> list[str]:
    return [
        CLASS_TITLES[class_name] + metrics.counts.reliability_suffix,
        f"{metrics.threshold:.2f}",
        *("n/a" if value is None else f"{value:.3f}" for value in metrics.to_dict().values()),
    ]


def _render_best_thresholds(metrics_by_class: dict[str, ClassMetrics]) -> str:
    rows = [
        [
            CLASS_TITLES[name],
            f"{metrics.best_threshold:.2f}",
            f"{metrics.best_f1:.3f}",
            f"{metrics.min_saved_score:.2f}" if metrics.min_saved_score else "unknown",
        ]
        for name, metrics in metrics_by_class.items()
        if metrics.best_f1
    ]
    if not rows:
        return ""
    explanation = "The threshold with the highest F1 on this truth; it may differ on other ground."
    if any(metrics.min_saved_score > MIN_SAVED_SCORE for metrics in metrics_by_class.values()):
        explanation += " Lower scores were not saved, which limits this search and AP."
    table = render_table(THRESHOLD_COLUMN_TITLES, rows)
    return f"<h2>Best thresholds</h2><p>{explanation}</p>{table}"


def _render_errors(matches: Table, outcome: str, renderer: ChipRenderer) -> str:
    """Show the largest misses, or the false alarms with the highest scores, of each class."""
    errors = matches.select_rows(matches.columns["outcome"] == outcome)
    if not errors.row_count:
        return ""
    title, color = OUTCOME_LEGEND[outcome]
    priorities = shapely.area(errors.geometries) if outcome == MISS else errors.columns["score"]
    order = np.argsort(-priorities, kind="stable")
    class_names = errors.columns["class"][order]
    indices = [order[class_names == name][:MAX_CARDS_PER_CLASS] for name in CLASS_TITLES]
    selected = errors.select_rows(np.concatenate(indices))
    cards = []
    for index, center in enumerate(shapely.centroid(selected.to_crs(WGS84).geometries)):
        name = selected.columns["class"][index].replace("_", " ").capitalize()
        if outcome == FALSE_ALARM:
            name += f", score {selected.columns['score'][index]:.2f}"
        figures = renderer.render_figures(selected.geometries[[index]], selected.crs, color)
        cards.append(
            render_card(name, f"Latitude {center.y:.5f}, longitude {center.x:.5f}", figures)
        )
    criterion = "largest" if outcome == MISS else "highest-scoring"
    limit = (
        f"<p>Only the {MAX_CARDS_PER_CLASS} {criterion} of each class are shown.</p>"
        if selected.row_count < errors.row_count
        else ""
    )
    return f"<h2>{title} ({errors.row_count:,})</h2>{limit}{render_gallery(cards)}"


def _render_plot(title: str, precision_curves: Array) -> str:
    size, elements = PLOT_SIZE_PX, ""
    for tick in (0, 0.25, 0.5, 0.75, 1):
        x, y = tick * size, (1 - tick) * size
        elements += (
            f'<path d="M{x} 0V{size}M0 {y}H{size}" stroke="#8884"/>'
            f'<text x="{x}" y="{size + 15}">{tick}</text><text x="-17" y="{y + 4}">{tick}</text>'
        )
    for iou_index, dash_pattern in CURVE_DASH_PATTERNS.items():
        points = (
            f"{recall * size:.1f},{(1 - precision) * size:.1f}"
            for recall, precision in zip(RECALL_LEVELS, precision_curves[iou_index], strict=True)
        )
        elements += (
            f'<polyline points="{" ".join(points)}" fill="none" stroke="#2a7de1" stroke-width="2" '
            f'stroke-dasharray="{dash_pattern}"/>'
        )
    return (
        f'<svg class="plot" viewBox="-55 -35 {size + 80} {size + 75}" fill="currentColor" '
        f'text-anchor="middle" role="img" aria-label="Precision against recall for {title}">'
        f'<text x="{size / 2}" y="-12" font-size="15">{title}</text>{elements}'
        f'<text x="{size / 2}" y="{size + 33}">Recall</text>'
        f'<text transform="translate(-40 {size / 2}) rotate(-90)">Precision</text></svg>'
    )
