"""The outcome of each detection and label at the score thresholds."""

from dataclasses import replace

import numpy as np
import shapely

from ..arrays import Array
from ..core.classes import CLASS_NAMES
from ..core.formats import MATCHES_LAYER
from ..geometry.grid import Grid
from ..vector.table import Table
from .metrics import SceneDetections, match_detections

HIT, MISS, FALSE_ALARM, UNOBSERVED = "hit", "miss", "false_alarm", "unobserved"
POINT_MARKER_RADIUS_M = 15


def assign_outcomes(
    partitions: SceneDetections,
    thresholds: Array,
    observable_areas: dict[int, shapely.Geometry],
    grid: Grid,
) -> Table:
    """Return the matches of the classes in `observable_areas`, with geometries in grid pixels.

    An unmatched label outside its class's area is marked as ignored in `partitions`.
    """
    rows: list[tuple[shapely.Geometry, str, str, float]] = []
    for partition, all_detections in partitions:
        detections = all_detections.filter_by_score(thresholds)
        polygons = detections.to_polygons()
        for class_id, observable_area in observable_areas.items():
            class_name = CLASS_NAMES[class_id]
            matches = match_detections(partition, detections, class_id)
            for outcome, indices in (
                (HIT, matches.true_positives),
                (FALSE_ALARM, matches.false_positives),
            ):
                rows += [
                    (polygons[index], class_name, outcome, detections.scores[index])
                    for index in indices
                ]
            for index in matches.false_negatives:
                geometry = partition.labels[index].geometry
                is_observed = observable_area.intersects(geometry.centroid)
                if not is_observed:
                    partition.labels[index] = replace(partition.labels[index], ignored=True)
                polygon = geometry if geometry.area else geometry.buffer(POINT_MARKER_RADIUS_M)
                rows.append((polygon, class_name, MISS if is_observed else UNOBSERVED, np.nan))
    geometries, class_names, outcomes, scores = np.array(rows, object).reshape(-1, 4).T
    columns = {"class": class_names, "outcome": outcomes, "score": scores.astype(float)}
    return Table(MATCHES_LAYER, geometries, columns, grid.crs)
