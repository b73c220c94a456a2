"""Groups neighboring tanks into tank farms, and adjoining ports into harbors."""

from collections import Counter

import numpy as np
import shapely

from ..arrays import Array
from ..core.classes import PORT, TANK
from ..core.inventory_jobs import HARBOR, PORT_GAP_M, SITES_LAYER, TANK_FARM, TANK_GAP_M
from ..core.review import ACCEPTED
from ..geometry.polygons import build_circle
from ..vector.attributes import compute_filter_mask, get_class_ids, get_decision_mask
from ..vector.table import Table
from .identifiers import build_unique_ids
from .projection import LocalMercator, get_centers, get_centers_degrees
from .shapes import Shapes, get_text_column, set_column

SITE_ID_PREFIXES = {TANK: "TF", PORT: "H"}
MIN_FARM_TANK_COUNT = 2


def assign_site_ids(
    table: Table,
    keep_mask: Array | None = None,
    tank_gap_m: float = TANK_GAP_M,
    port_gap_m: float = PORT_GAP_M,
) -> Table:
    """Set `site_id` for the rows in `keep_mask` (default: the filter), and clear it elsewhere.

    A site keeps the id that most of its members carry; if it splits, the largest part does.
    """
    if keep_mask is None:
        keep_mask = compute_filter_mask(table, get_class_ids(table))
    centers_degrees = get_centers_degrees(table)
    shapes = Shapes.from_table(table, LocalMercator.from_degrees(centers_degrees))
    stored_ids = get_text_column(table, "site_id")
    site_ids = np.full(table.row_count, None, object)
    for class_id, gap_m, min_count in (
        (TANK, tank_gap_m, MIN_FARM_TANK_COUNT),
        (PORT, port_gap_m, 1),
    ):
        rows = np.flatnonzero(keep_mask & (shapes.class_ids == class_id))
        labels = _label_clusters(shapes.select_rows(rows), gap_m)
        is_member = np.bincount(labels)[labels] >= min_count
        rows, labels = rows[is_member], labels[is_member]
        ids_by_label = _inherit_ids(labels, stored_ids[rows], SITE_ID_PREFIXES[class_id])
        # A new site is named after its northernmost member, which is independent of row order.
        order = np.lexsort((centers_degrees[rows, 0], -centers_degrees[rows, 1]))
        unique_labels, first_indices = np.unique(labels[order], return_index=True)
        is_new = ~np.isin(unique_labels, list(ids_by_label))
        new_ids = build_unique_ids(
            [SITE_ID_PREFIXES[class_id]] * int(is_new.sum()),
            centers_degrees[rows[order[first_indices[is_new]]]],
            ids_by_label.values(),
        )
        ids_by_label.update(zip(unique_labels[is_new].tolist(), new_ids, strict=True))
        site_ids[rows] = [ids_by_label[label] for label in labels.tolist()]
    return set_column(table, "site_id", site_ids)


def _label_clusters(shapes: Shapes, gap_m: float) -> Array:
    """Label the connected components of the targets whose edges are at most `gap_m` apart."""
    gaps = gap_m * shapes.scales
    # The larger tank of each pair finds the other within twice its own radius.
    rows, others = shapely.STRtree(shapes.geometries).query(
        shapes.geometries, "dwithin", gaps + 2 * shapes.radii
    )
    if shapes.radii.any():
        distances = np.hypot(*(shapes.centers[rows] - shapes.centers[others]).T)
        is_near = distances - shapes.radii[rows] - shapes.radii[others] <= gaps[rows]
        rows, others = rows[is_near], others[is_near]
    labels = np.arange(len(gaps))
    while (is_open := labels[rows] != labels[others]).any():
        rows, others = rows[is_open], others[is_open]
        roots = np.sort([labels[rows], labels[others]], axis=0)
        np.minimum.at(labels, roots[1], roots[0])
        while (labels != labels[labels]).any():
            labels = labels[labels]
    return labels


def _inherit_ids(labels: Array, stored_ids: Array, prefix: str) -> dict[int, str]:
    ids_by_label: dict[int, str] = {}
    used_ids = set()
    other_prefixes = tuple(f"{other}-" for other in SITE_ID_PREFIXES.values() if other != prefix)
    member_counts = Counter(zip(labels.tolist(), stored_ids.tolist(), strict=True))
    for (label, site_id), _ in member_counts.most_common():
        # A reclassified target still carries the id of a site of another type.
        is_valid = site_id and not site_id.startswith(other_prefixes)
        if is_valid and label not in ids_by_label and site_id not in used_ids:
            ids_by_label[label] = site_id
            used_ids.add(site_id)
    return ids_by_label


def build_site_table(table: Table, port_gap_m: float = PORT_GAP_M) -> Table:
    """Return one row per `site_id` of `table`: tank farms, then harbors, the largest first."""
    members = table.select_rows(get_text_column(table, "site_id").astype(bool))
    site_ids, labels = np.unique(get_text_column(members, "site_id"), return_inverse=True)
    order = labels.argsort(kind="stable")
    members, labels = members.select_rows(order), labels[order]
    projection = LocalMercator.from_degrees(get_centers_degrees(members))
    shapes = Shapes.from_table(members, projection)
    starts = labels.searchsorted(np.arange(len(site_ids)))
    counts = np.bincount(labels, minlength=len(site_ids))
    is_farm = shapes.class_ids[starts] == TANK

    outlines = np.empty(len(site_ids), object)
    is_tank = shapes.class_ids == TANK
    outlines[is_farm] = _build_farm_outlines(shapes.select_rows(is_tank), labels[is_tank])
    for index in np.flatnonzero(~is_farm):
        ports = shapes.geometries[starts[index] : starts[index] + counts[index]]
        outlines[index] = _build_harbor_outline(ports, port_gap_m * shapes.scales[starts[index]])
    ground_m2 = projection.measure_areas_m2(outlines)
    roof_m2 = np.bincount(labels, np.nan_to_num(shapes.areas_m2), len(site_ids))
    lon, lat = projection.to_degrees(get_centers(outlines)).round(7).T
    columns = {
        "site_id": site_ids,
        "site_type": np.where(is_farm, TANK_FARM, HARBOR).astype(object),
        "count": counts,
        "accepted": np.bincount(
            labels[get_decision_mask(members, ACCEPTED)], minlength=len(site_ids)
        ),
        "roof_m2": np.where(is_farm, roof_m2.round(), np.nan),
        "max_diam_m": np.fmax.reduceat(shapes.diameters_m, starts).round(1),
        "ground_m2": ground_m2.round(),
        "lon": lon,
        "lat": lat,
    }
    sites = Table(SITES_LAYER, outlines, columns, projection.crs, table.provenance)
    return sites.select_rows(np.lexsort((-ground_m2, -counts * is_farm))).to_crs(table.crs)


def _build_farm_outlines(tanks: Shapes, labels: Array) -> Array:
    """Return the convex hull of the tanks of each label; `labels` are sorted."""
    unit_circle = build_circle(np.zeros(2), 2)
    vertices = tanks.centers[:, None] + np.maximum(tanks.radii, 1)[:, None, None] * unit_circle
    indices = np.unique(labels, return_inverse=True)[1].repeat(len(unit_circle))
    hulls: Array = shapely.convex_hull(
        shapely.linestrings(vertices.reshape(-1, 2), indices=indices)
    )
    return hulls


def _build_harbor_outline(ports: Array, gap: float) -> shapely.Geometry:
    """Close the gaps between `ports`. A hull would add the land and sea of a curved coast."""
    outline = shapely.union_all(ports)
    if len(ports) > 1:
        closed = outline.buffer(gap / 2, join_style="mitre").buffer(-gap / 2, join_style="mitre")
        outline = outline.union(closed)
    return outline if outline.area else outline.buffer(1)  # ports that were exported as points
