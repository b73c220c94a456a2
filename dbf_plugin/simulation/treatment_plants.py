"""Sewage treatment plants, whose round basins resemble dark tanks."""

import numpy as np

from ..arrays import Array
from ..geometry.polygons import build_circle
from .canvas import Canvas
from .noise import get_unit_vector, sample_log_uniform

WATER_HUES = ((1, 1, 1), (0.8, 1.1, 0.9), (1.15, 0.95, 0.95), (0.8, 1, 1.15))


def draw_treatment_plant(canvas: Canvas) -> None:
    """Draw a grid of equal clarifiers, some beside rectangular aeration basins.

    Unlike a tank, a clarifier casts no shadow, has a central pier, and is dark in SAR.
    """
    rng = canvas.rng
    diameter = sample_log_uniform(rng, 6, 13)
    pitch = diameter * rng.uniform(1.08, 1.5)
    angle = rng.uniform(0, np.pi)
    along, across = (get_unit_vector(angle + offset) * pitch for offset in (0, np.pi / 2))
    column_count, row_count = rng.integers(2, 9), rng.integers(1, 5)
    origin = canvas.size * rng.uniform(0.35, 0.65, 2)
    origin -= (along * (column_count - 1) + across * (row_count - 1)) / 2
    water = canvas.sample_gray(0.12, 0.7) * WATER_HUES[rng.integers(len(WATER_HUES))]
    concrete = canvas.sample_gray(0.9, 2.4)
    ground = concrete * rng.uniform(0.6, 1) if rng.random() < 0.6 else None
    rim_width, pier_diameter = rng.uniform(0, 0.8), diameter * rng.uniform(0.08, 0.3)
    basin_row_count = rng.choice([0, 0, 1, 2])
    for row in range(row_count + basin_row_count):
        start = origin + row * across
        end = start + (column_count - 1) * along
        canvas.draw_line(start - along / 2, end + along / 2, pitch + 1, ground, rng.uniform(0.6, 2))
        if row >= row_count:
            for offset in np.outer((-1 / 3, 0, 1 / 3), across):
                canvas.draw_line(start + offset, end + offset, pitch / 4, 1.3 * water, 0.5)
            continue
        for center in np.linspace(start, end, column_count):
            canvas.fill_polygon(build_circle(center, diameter + rim_width), concrete)
            color = water * rng.uniform(0.8, 1.25)
            canvas.fill_polygon(build_circle(center, diameter - 1), color, rng.uniform(0.25, 0.8))
            _draw_scraper(canvas, center, diameter, pier_diameter, concrete * rng.uniform(0.5, 1))


def _draw_scraper(
    canvas: Canvas, center: Array, diameter: float, pier_diameter: float, color: Array
) -> None:
    end = center + get_unit_vector(canvas.rng.uniform(0, 2 * np.pi)) * diameter / 2
    canvas.fill_polygon(build_circle(center, pier_diameter), color, 1.5)
    if canvas.rng.random() < 0.6:
        canvas.draw_line(center, end, 0.5, color)
