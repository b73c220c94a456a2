"""The content of an inventory report: its targets, sites, changes and tables."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..arrays import Array
from ..core.appearance import CLASS_TITLES
from ..core.classes import BRIDGE, CLASS_NAMES, PORT, TANK
from ..core.errors import UnusableLayerError
from ..core.inventory_jobs import (
    CHANGE_LEGEND,
    CHANGES_LAYER,
    HARBOR,
    REASON_DESCRIPTIONS,
    TANK_FARM,
    ReportJob,
)
from ..core.job import FilePath
from ..core.observation import Observation
from ..core.provenance import COMPARISON_KEY, get_observation
from ..core.review import ACCEPTED, REJECTED
from ..inventory.projection import LocalMercator, get_centers_degrees
from ..inventory.result import (
    FilteredResult,
    create_projection,
    qualify_layer_uri,
    read_result,
)
from ..inventory.shapes import Shapes, get_text_column, set_column
from ..inventory.sites import assign_site_ids, build_site_table
from ..vector.attributes import get_class_ids, get_decision_mask, get_numbers, get_scores
from ..vector.table import Table, read_table
from .tables import Column, ReportTable

TABLE_NAMES = ("about", "totals", "tank_farms", "harbours", "bridges", "ports", "tanks")
CHANGES_TABLE_NAME = "changes"
MAP_LABEL_PREFIXES = {TANK_FARM: "F", HARBOR: "H"}
M2_PER_HA = 10_000


@dataclass(frozen=True)
class Inventory:
    result: FilteredResult
    targets: Table  # those that pass the filter, the largest first
    shapes: Shapes  # of `targets`
    sites: Table
    changes: Table | None
    projection: LocalMercator

    @classmethod
    def from_job(cls, job: ReportJob) -> Self:
        result = read_result(job.targets, job.confidence, job.accepted_only)
        changes = read_changes(job.changes) if job.changes else None
        table = assign_site_ids(result.table, result.keep_mask, job.tank_gap, job.port_gap)
        targets, projection = table.select_rows(result.keep_mask), create_projection(table)
        shapes = Shapes.from_table(targets, projection)
        lengths_m = get_numbers(targets, "length_m")
        order = np.lexsort((-shapes.areas_m2.round(), -lengths_m))
        sites = build_site_table(targets, job.port_gap)
        return cls(
            result,
            targets.select_rows(order),
            shapes.select_rows(order),
            sites,
            changes,
            projection,
        )

    @property
    def observation(self) -> Observation | None:
        return get_observation(self.targets.provenance)

    def select_sites(self, site_type: str) -> Table:
        return self.sites.select_rows(self.sites.columns["site_type"] == site_type)

    def select_targets(self, class_id: int) -> Table:
        return self.targets.select_rows(self.shapes.class_ids == class_id)


def read_changes(uri: FilePath) -> Table:
    """Read the output of a comparison, with new and removed targets first."""
    table = read_table(qualify_layer_uri(uri, CHANGES_LAYER))
    if COMPARISON_KEY not in table.provenance:
        raise UnusableLayerError(
            f"{table.name} is not a change layer; specify the output of a comparison."
        )
    ranks = {change: rank for rank, change in enumerate(CHANGE_LEGEND)}
    changes = get_text_column(table, "change")
    if unknown_values := set(changes) - set(ranks):
        raise UnusableLayerError(
            f"{table.name} has {unknown_values.pop()!r} in the field 'change'; use one of "
            f"{', '.join(ranks)}."
        )
    table = set_column(table, "change", changes)
    return table.select_rows(np.argsort([ranks[change] for change in changes], kind="stable"))


def build_map_labels(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{number}" for number in range(1, count + 1)]


def build_tables(inventory: Inventory, facts: dict[str, str]) -> dict[str, ReportTable]:
    """Return the tables of `TABLE_NAMES`, and that of the changes if there are any."""
    about = [
        Column("Item", np.array(list(facts), object)),
        Column("Value", np.array(list(facts.values()), object)),
    ]
    column_lists = [
        about,
        _build_total_columns(inventory),
        *(_build_site_columns(inventory, site_type) for site_type in (TANK_FARM, HARBOR)),
        *(_build_target_columns(inventory, class_id) for class_id in (BRIDGE, PORT, TANK)),
    ]
    columns_by_name = dict(zip(TABLE_NAMES, column_lists, strict=True))
    if inventory.changes is not None:
        columns_by_name[CHANGES_TABLE_NAME] = _build_change_columns(inventory.changes)
    return {name: ReportTable(name, columns) for name, columns in columns_by_name.items()}


def _build_total_columns(inventory: Inventory) -> list[Column]:
    result, observation = inventory.result, inventory.observation

    def count_rows(mask: Array) -> Array:
        return np.bincount(result.class_ids[mask], minlength=len(CLASS_NAMES))

    unobserved_km2 = observation.unobserved_km2 if observation else {}
    # A class that could not be seen, or that an export left out, has no count.
    exported_names = result.table.provenance.get("exported", {}).get("classes", CLASS_NAMES)
    is_unknown = [
        name not in exported_names or bool(observation and observation.is_fully_unobserved(name))
        for name in CLASS_NAMES
    ]
    counts = count_rows(result.keep_mask)
    return [
        Column("Class", np.array(list(CLASS_TITLES.values()), object)),
        Column("Count", np.where(is_unknown & (counts == 0), np.nan, counts), 0),
        Column("Accepted", count_rows(result.is_accepted), 0),
        Column("Not reviewed", count_rows(result.keep_mask & ~result.is_accepted), 0),
        Column("Rejected (not counted)", count_rows(result.is_rejected), 0),
        Column(
            "Not observed (km²)",
            np.array([unobserved_km2.get(name, np.nan) for name in CLASS_NAMES]),
            1,
        ),
    ]


def _build_position_columns(table: Table) -> list[Column]:
    lon, lat = get_centers_degrees(table).T
    return [Column("Latitude", lat, 5), Column("Longitude", lon, 5)]


def _build_site_columns(inventory: Inventory, site_type: str) -> list[Column]:
    sites = inventory.select_sites(site_type)
    fields = sites.columns
    labels = build_map_labels(MAP_LABEL_PREFIXES[site_type], sites.row_count)
    tank_columns = [
        Column("Largest diameter (m)", fields["max_diam_m"], 0),
        Column("Roof area (m²)", fields["roof_m2"], 0),
    ]
    return [
        Column("Map", np.array(labels, object)),
        Column("Site", fields["site_id"]),
        Column("Tanks" if site_type == TANK_FARM else "Ports", fields["count"], 0),
        Column("Accepted", fields["accepted"], 0),
        *(tank_columns if site_type == TANK_FARM else []),
        Column("Ground area (ha)", fields["ground_m2"] / M2_PER_HA, 1),
        *_build_position_columns(sites),
    ]


def describe_reviews(table: Table) -> Array:
    descriptions = np.full(table.row_count, "not reviewed", object)
    for decision in (ACCEPTED, REJECTED):
        descriptions[get_decision_mask(table, decision)] = decision
    return descriptions


def _build_target_columns(inventory: Inventory, class_id: int) -> list[Column]:
    table = inventory.select_targets(class_id)
    shapes = inventory.shapes.select_rows(inventory.shapes.class_ids == class_id)
    areas_m2 = get_numbers(table, "area_m2")
    areas_m2 = np.where(np.isnan(areas_m2), shapes.areas_m2, areas_m2)
    names = [Column("Target", get_text_column(table, "target_id"))]
    if class_id == BRIDGE:
        names.insert(0, Column("Map", np.array(build_map_labels("B", table.row_count), object)))
    else:
        names.append(Column("Site", get_text_column(table, "site_id")))
    measures = {
        BRIDGE: [
            Column("Length (m)", get_numbers(table, "length_m"), 0),
            Column("Bearing (°)", get_numbers(table, "bearing").round() % 180, 0),
        ],
        PORT: [Column("Area (ha)", areas_m2 / M2_PER_HA, 1)],
        TANK: [
            Column("Diameter (m)", shapes.diameters_m, 0),
            Column("Roof area (m²)", shapes.areas_m2, 0),
        ],
    }
    return [
        *names,
        Column("Review", describe_reviews(table)),
        *measures[class_id],
        Column("Score", get_scores(table), 2),
        *_build_position_columns(table),
    ]


def _build_change_columns(changes: Table) -> list[Column]:
    class_titles = np.array([name.replace("_", " ") for name in CLASS_NAMES], object)
    reasons = [REASON_DESCRIPTIONS.get(key, key) for key in get_text_column(changes, "reason")]
    return [
        Column("Change", changes.columns["change"]),
        Column("Class", class_titles[get_class_ids(changes)]),
        Column("Target", get_text_column(changes, "target_id")),
        Column("Reason", np.array(reasons, object)),
        Column("Review", describe_reviews(changes)),
        Column("Score before", get_numbers(changes, "score_bef"), 2),
        Column("Score after", get_numbers(changes, "score_aft"), 2),
        *_build_position_columns(changes),
    ]
