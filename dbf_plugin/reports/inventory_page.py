"""The body of the inventory report."""

from collections import Counter
from dataclasses import dataclass, field
from html import escape

import numpy as np
import shapely

from ..arrays import Array
from ..core.appearance import CLASS_TITLES, COVERAGE_LEGEND
from ..core.classes import BRIDGE, CLASS_NAMES, MIN_TANK_DIAMETER_M, PORT, TANK, TARGET_CLASSES
from ..core.inventory_jobs import (
    CHANGE_LEGEND,
    HARBOR,
    NEW,
    REASON_DESCRIPTIONS,
    REMOVED,
    SITE_LEGEND,
    TANK_FARM,
    UNOBSERVED,
    ReportJob,
)
from ..core.observation import CLOUD
from ..core.provenance import COMPARISON_KEY
from ..core.results import format_counts
from ..core.review import REJECTED
from ..core.sensors import Sensors
from ..inventory.compare_task import count_changes
from ..inventory.projection import get_centers
from ..inventory.result import project_searched_area
from ..inventory.shapes import get_text_column
from ..vector.attributes import get_class_ids, get_decision_mask, get_numbers
from ..vector.coverage import read_coverage
from ..vector.table import Table
from .chips import ChipRenderer
from .inventory_tables import (
    CHANGES_TABLE_NAME,
    M2_PER_HA,
    MAP_LABEL_PREFIXES,
    Inventory,
    build_map_labels,
)
from .overview_map import MapLayer, render_overview_map
from .page import (
    MODALITY_TITLES,
    describe_inputs,
    render_card,
    render_facts,
    render_gallery,
    render_notice,
    render_table,
)
from .tables import ReportTable

MAX_LABEL_COUNT = 40  # on the map, per layer
MAX_OUTLINED_TANK_COUNT = 2000  # more are drawn as dots
NODATA_COLOR, SEARCHED_COLOR = (200, 200, 200), (255, 255, 255)
MIN_NODATA_WIDTH_M = 40  # coverage cells leave narrower slivers along an oblique edge


def allocate_chips(counts: dict[str, int], max_count: int) -> dict[str, int]:
    """Share `max_count` evenly, so that a long section does not starve the others."""
    quotas = {}
    for index, (name, count) in enumerate(sorted(counts.items(), key=lambda item: item[1])):
        quotas[name] = min(count, max_count // (len(counts) - index))
        max_count -= quotas[name]
    return quotas


@dataclass
class InventoryPage:
    inventory: Inventory
    tables: dict[str, ReportTable]
    job: ReportJob
    renderer: ChipRenderer
    change_renderers: dict[str, ChipRenderer]  # "before" and "after"
    chip_count: int = 0
    notes: list[str] = field(default_factory=list)

    def render_body(self) -> str:
        inventory = self.inventory
        counts = {
            site_type: inventory.select_sites(site_type).row_count for site_type in SITE_LEGEND
        }
        counts["bridge"] = self.tables["bridges"].row_count
        counts["change"] = int(self._get_changed_mask().sum())
        quotas = allocate_chips(counts, self.job.max_chips)
        sections = [
            self._render_sites(TANK_FARM, quotas[TANK_FARM]),
            self._render_single_tanks(),
            self._render_sites(HARBOR, quotas[HARBOR]),
            self._render_bridges(quotas["bridge"]),
            self._render_changes(quotas["change"]),
            self._render_method(),
        ]
        overview = render_overview_map(self._list_map_layers(), inventory.projection, self.renderer)
        for renderer in (self.renderer, *self.change_renderers.values()):
            self.notes += [notice for notice in renderer.notices if notice not in self.notes]
        if self.renderer.is_available and sum(counts.values()) > self.job.max_chips:
            self.notes.append(
                f"Chips are limited to {self.job.max_chips:,} of {sum(counts.values()):,} sites, "
                "bridges and changes: the first rows of each table."
            )
        notices = "".join(map(render_notice, self.notes))
        return notices + overview + self._render_totals() + "".join(sections)

    def _get_changed_mask(self) -> Array:
        """Select the new and removed targets, except changes that a review rejected."""
        if (changes := self.inventory.changes) is None:
            return np.zeros(0, bool)
        is_changed = np.isin(changes.columns["change"], (NEW, REMOVED))
        mask: Array = is_changed & ~get_decision_mask(changes, REJECTED)
        return mask

    def _render_totals(self) -> str:
        observation = self.inventory.observation
        sentences = (
            observation.format_sentences()
            if observation
            else ["This result does not record cloud, so the ground not observed is unknown."]
        )
        return (
            f"<h2>Totals</h2>{self.tables['totals'].render_html()}"
            f"<p>{escape(' '.join(sentences))}</p>"
        )

    def _render_card(self, title: str, caption: str, figures_html: str) -> str:
        self.chip_count += bool(figures_html)
        return figures_html and render_card(title, caption, figures_html)

    def _render_sites(self, site_type: str, quota: int) -> str:
        sites = self.inventory.select_sites(site_type)
        if not sites.row_count:
            return ""
        class_id, name = (TANK, "tank_farms") if site_type == TANK_FARM else (PORT, "harbours")
        members = self.inventory.select_targets(class_id)
        member_ids, fields, cards = get_text_column(members, "site_id"), sites.columns, []
        for row, label in enumerate(build_map_labels(MAP_LABEL_PREFIXES[site_type], quota)):
            caption = format_counts({CLASS_NAMES[class_id]: fields["count"][row]})
            if fields["max_diam_m"][row] > 0:
                caption += f" up to {fields['max_diam_m'][row]:.0f} m"
            caption += f", {fields['ground_m2'][row] / M2_PER_HA:,.1f} ha"
            geometries = members.geometries[member_ids == fields["site_id"][row]]
            color = TARGET_CLASSES[class_id].color
            figures = self.renderer.render_figures(geometries, members.crs, color)
            cards.append(self._render_card(f"{label}: {fields['site_id'][row]}", caption, figures))
        html = f"<h2>{SITE_LEGEND[site_type][0]}</h2>{self.tables[name].render_html()}"
        html += render_gallery(cards)
        if site_type == HARBOR:
            html += f"<h2>Ports</h2>{self.tables['ports'].render_html()}"
        return html

    def _render_single_tanks(self) -> str:
        is_single = ~get_text_column(self.inventory.select_targets(TANK), "site_id").astype(bool)
        if not is_single.any():
            return ""
        return f"<h2>Single tanks</h2>{self.tables['tanks'].select_rows(is_single).render_html()}"

    def _render_bridges(self, quota: int) -> str:
        bridges = self.inventory.select_targets(BRIDGE)
        if not bridges.row_count:
            return ""
        ids, cards = get_text_column(bridges, "target_id"), []
        lengths_m, bearings = (get_numbers(bridges, name) for name in ("length_m", "bearing"))
        for row, label in enumerate(build_map_labels("B", quota)):
            caption = ""
            if np.isfinite([lengths_m[row], bearings[row]]).all():
                caption = f"{lengths_m[row]:,.0f} m long, bearing {round(bearings[row]) % 180:03}°"
            color = TARGET_CLASSES[BRIDGE].color
            figures = self.renderer.render_figures(bridges.geometries[[row]], bridges.crs, color)
            cards.append(self._render_card(f"{label}: {ids[row]}", caption, figures))
        html = "<h2>Bridges</h2>"
        if np.isnan(lengths_m).all():
            html += "<p>The model of this result does not measure length or bearing.</p>"
        return html + self.tables["bridges"].render_html() + render_gallery(cards)

    def _render_changes(self, quota: int) -> str:
        if (changes := self.inventory.changes) is None:
            return ""
        comparison = changes.provenance[COMPARISON_KEY]
        facts = {
            epoch.capitalize(): "; ".join(describe_inputs(comparison[epoch]).values()) or "unknown"
            for epoch in self.change_renderers
        }
        if shift_m := comparison["shift_m"]:
            facts["Shift allowed for"] = "{:+} m east, {:+} m north".format(*map(round, shift_m))
        if rejected_count := (is_rejected := get_decision_mask(changes, REJECTED)).sum():
            facts["Rejected in review"] = f"{rejected_count:,}, not counted"
        counted = changes.select_rows(~is_rejected)
        class_names = np.array(CLASS_NAMES)[get_class_ids(counted)]
        counts = count_changes(counted.columns["change"], class_names)
        html = f"<h2>Changes</h2>{render_facts(facts)}" + render_table(
            ["Class", *(CHANGE_LEGEND[change][0] for change in counts)],
            (
                [title, *(f"{by_class[name]:,}" for by_class in counts.values())]
                for name, title in CLASS_TITLES.items()
            ),
        )
        reasons = get_text_column(counted, "reason")[counted.columns["change"] == UNOBSERVED]
        if len(reasons):
            html += render_table(
                ["Why a target is unobserved", "Targets"],
                (
                    [REASON_DESCRIPTIONS.get(reason, str(reason)), f"{count:,}"]
                    for reason, count in Counter(reasons).most_common()
                ),
            )
        if comparison["assume_comparable"]:
            html += render_notice(
                "The two results were assumed to be comparable, so a change may come from a "
                "different model, a missing low score or unrecorded cloud."
            )
        changed_mask = self._get_changed_mask()
        if changed_mask.any():
            html += self.tables[CHANGES_TABLE_NAME].select_rows(changed_mask).render_html()
        pictured = changes.select_rows(np.flatnonzero(changed_mask)[:quota])
        cards = (self._render_change_card(pictured, row) for row in range(pictured.row_count))
        return html + render_gallery(cards)

    def _render_change_card(self, changes: Table, row: int) -> str:
        title, color = CHANGE_LEGEND[changes.columns["change"][row]]
        figures_by_epoch = []
        for epoch, renderer in self.change_renderers.items():
            figures_by_epoch.append(
                renderer.render_by_modality(
                    changes.geometries[[row]], changes.crs, color, f", {epoch}"
                )
            )
        figures = "".join(
            by_modality.get(modality, "")
            for modality in MODALITY_TITLES
            for by_modality in figures_by_epoch
        )
        class_name = CLASS_NAMES[get_class_ids(changes)[row]].replace("_", " ")
        target_id = get_text_column(changes, "target_id")[row]
        return self._render_card(f"{title} {class_name}: {target_id}", "", figures)

    def _render_method(self) -> str:
        text = (
            "Targets were detected by a neural network, and those that are not accepted in a "
            "review may be false alarms. The tables list accepted targets"
            f"{' only' if self.job.accepted_only else ' and others that reach their threshold'}. "
            f"A tank farm is two or more tanks with gaps of at most {self.job.tank_gap:g} m, and "
            "its ground area is their convex hull. A harbour is one or more ports with gaps of at "
            f"most {self.job.port_gap:g} m. Tanks under {MIN_TANK_DIAMETER_M:g} m across are often "
            "missed, and tanks cannot be observed under cloud or by SAR alone. Bearings are from "
            "true north, and positions are in WGS 84."
        )
        return f"<h2>Method</h2><p>{escape(text)}</p>"

    def _list_map_layers(self) -> list[MapLayer]:
        inventory, projection = self.inventory, self.inventory.projection
        layers = self._list_coverage_layers()
        for site_type, (title, color) in SITE_LEGEND.items():
            sites = inventory.select_sites(site_type)
            labels = build_map_labels(MAP_LABEL_PREFIXES[site_type], MAX_LABEL_COUNT)
            geometries = projection.project(sites.geometries, sites.crs)
            layers.append(MapLayer(title, color, geometries, labels=labels, line_width=3))
        for class_id, target_class in enumerate(TARGET_CLASSES):
            shapes = inventory.shapes.select_rows(inventory.shapes.class_ids == class_id)
            geometries = shapes.geometries
            if class_id == TANK and len(geometries) <= MAX_OUTLINED_TANK_COUNT:
                geometries = shapely.buffer(geometries, np.maximum(shapes.radii, 1), quad_segs=4)
            labels = build_map_labels("B", MAX_LABEL_COUNT if class_id == BRIDGE else 0)
            layers.append(
                MapLayer(target_class.title, target_class.color, geometries, labels=labels)
            )
        if inventory.changes is not None:
            changed = inventory.changes.select_rows(self._get_changed_mask())
            centers = projection.project(
                shapely.points(get_centers(changed.geometries)), changed.crs
            )
            layers += [
                MapLayer(
                    *CHANGE_LEGEND[change], centers[changed.columns["change"] == change], "ring"
                )
                for change in (NEW, REMOVED)
            ]
        return layers

    def _list_coverage_layers(self) -> list[MapLayer]:
        table, projection = self.inventory.result.table, self.inventory.projection
        layers = []
        if (searched := project_searched_area(table, projection)) is not None:
            layers.append(MapLayer("Ground searched", SEARCHED_COLOR, shapely.get_parts(searched)))
        if (coverage := read_coverage(table)) is None:
            return layers
        regions = shapely.make_valid(projection.project(coverage.geometries, coverage.crs))
        sar_only = Sensors.SAR.field_value
        for key, mask in (
            (CLOUD, coverage.columns["visibility"] == CLOUD),
            (sar_only, coverage.columns["sensors"] == sar_only),
        ):
            layers.append(MapLayer(*COVERAGE_LEGEND[key], regions[mask], "hatch"))
        observation = self.inventory.observation
        if searched is not None and (observation is None or observation.nodata_km2):
            nodata = searched.difference(shapely.union_all(regions))
            nodata = nodata.buffer(-MIN_NODATA_WIDTH_M / 2).buffer(MIN_NODATA_WIDTH_M / 2)
            layers.append(MapLayer("No data", NODATA_COLOR, shapely.get_parts(nodata), "hatch"))
        return layers
