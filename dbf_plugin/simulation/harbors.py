"""Coasts with ports (piers, terminals, marinas) and hard negatives (ships, breakwaters)."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from ..arrays import Array
from ..core.classes import PORT
from ..datasets.annotations import Label
from ..geometry.polygons import build_rectangle
from .canvas import Canvas
from .noise import generate_fractal_noise, get_unit_vector, sample_log_uniform
from .rivers import draw_ship

# Maps (alongshore, offshore) coordinates to canvas pixels.
ShoreTransform = Callable[[Array], Array]


def draw_coast(canvas: Canvas, port_count: int) -> None:
    rng, min_size, max_size = canvas.rng, canvas.size.min(), canvas.size.max()
    angle = rng.uniform(0, 2 * np.pi)
    axes = np.stack([get_unit_vector(angle), get_unit_vector(angle + np.pi / 2)])
    origin = canvas.size / 2 - axes[1] * rng.uniform(0, 0.2) * min_size

    def to_canvas(points: Array) -> Array:
        transformed: Array = origin + points @ axes
        return transformed

    positions = np.arange(-max_size, max_size, 2.0)
    noise = generate_fractal_noise(rng, (1, len(positions)), 50, rng.uniform(0.2, 0.6))
    coast = noise[0] * rng.uniform(2, 16)
    sites = []
    for index in range(port_count):
        length = max(24.0, rng.uniform(0.45, 0.85) * 0.85 * min_size / port_count)
        start = ((index + 0.5) / port_count - 0.5) * 0.85 * min_size - length / 2
        sites.append((start, start + length, max(16.0, rng.uniform(0.1, 0.35) * min_size)))
        coast *= np.clip((np.abs(positions - start - length / 2) - length / 2) / 15, 0, 1)
    sea = np.vstack(
        [np.stack([positions, coast], 1), [[max_size, 2 * max_size], [-max_size, 2 * max_size]]]
    )
    if not port_count or rng.random() < 0.3:
        canvas.fill_polygon(
            to_canvas(sea - (0, rng.uniform(0.5, 8))),
            canvas.sample_gray(0.7, 3),
            rng.uniform(0.3, 1.5),
        )
    canvas.fill_polygon(to_canvas(sea), *canvas.sample_water())
    for _ in range(rng.poisson(1)):
        ship_center = to_canvas(rng.uniform((-0.5, 0.42), (0.5, 0.7)) * min_size)
        draw_ship(canvas, ship_center, rng.normal(size=2), sample_log_uniform(rng, 5, 55))
    if rng.random() < 0.3:
        breakwater_ends = to_canvas(rng.uniform((-0.5, 0.4), (0.5, 0.55), (2, 2)) * min_size)
        canvas.draw_line(
            breakwater_ends[0],
            breakwater_ends[1],
            rng.uniform(1.5, 4),
            canvas.sample_gray(0.8, 2),
            1.5,
        )
    for start, end, depth in sites:
        draw_port = (_draw_piers, draw_terminal, _draw_marina)[rng.integers(3)]
        canvas.labels.append(
            Label(PORT, to_canvas(draw_port(canvas, to_canvas, start, end, depth)))
        )


def _draw_yard(
    canvas: Canvas, to_canvas: ShoreTransform, x1: float, y1: float, x2: float, y2: float
) -> None:
    """Draw a quay covered in sheds or rows of cargo."""
    rng = canvas.rng
    canvas.fill_polygon(
        to_canvas(build_rectangle(x1, y1, x2, y2)),
        canvas.sample_gray(0.7, 1.7),
        sample_log_uniform(rng, 0.5, 1.8),
    )
    has_sheds = rng.random() < 0.4
    cell_size = (
        rng.uniform(7, 18, 2)
        if has_sheds
        else rng.permutation([rng.uniform(3, 5), rng.uniform(6, 14)])
    )
    cell_size = np.maximum(
        cell_size, np.sqrt((x2 - x1) * (y2 - y1) / 120 / cell_size.prod()) * cell_size
    )
    occupancy = rng.uniform(0.3, 0.9)
    for x in np.arange(x1 + 1, x2 - cell_size[0], cell_size[0]):
        for y in np.arange(y1 + 1, y2 - cell_size[1], cell_size[1]):
            if rng.random() < occupancy:
                color = (
                    canvas.sample_gray(0.6, 3)
                    if has_sheds
                    else canvas.sample_gray(0.5, 1.5, 0.2) * (1.2, 0.9, 0.9)
                )
                footprint = to_canvas(
                    build_rectangle(x, y, *((x, y) + cell_size * rng.uniform(0.5, 0.8, 2)))
                )
                canvas.fill_polygon(footprint, color, sample_log_uniform(rng, 1, 6))


def _draw_moored_ship(
    canvas: Canvas, to_canvas: ShoreTransform, start: tuple[float, float], end: tuple[float, float]
) -> None:
    bow, stern = to_canvas(np.array([start, end]))
    if canvas.rng.random() < 0.5:
        length = min(np.hypot(*(bow - stern)) * canvas.rng.uniform(0.4, 0.9), 60)
        draw_ship(canvas, (bow + stern) / 2, bow - stern, length)


def _draw_piers(
    canvas: Canvas, to_canvas: ShoreTransform, start: float, end: float, depth: float
) -> Array:
    rng = canvas.rng
    pier_count = int(np.clip((end - start) / rng.uniform(14, 45), 2, 7))
    width = (end - start) / pier_count * rng.uniform(0.15, 0.6)
    _draw_yard(canvas, to_canvas, start, -8, end, 0)
    tip_vertices = []
    for x in np.linspace(start, end - width, pier_count):
        length = depth * rng.uniform(0.65, 1)
        _draw_yard(canvas, to_canvas, x, 0, x + width, length)
        _draw_moored_ship(canvas, to_canvas, (x + width + 2, 0), (x + width + 2, length))
        tip_vertices += [(x, length), (x + width, length)]
    return np.array([(start, -6), *tip_vertices, (end, -6)])


def draw_terminal(
    canvas: Canvas, to_canvas: ShoreTransform, start: float, end: float, depth: float
) -> Array:
    rng = canvas.rng
    inland_y = -depth * rng.uniform(0, 0.5)
    _draw_yard(canvas, to_canvas, start, inland_y, end, depth)
    _draw_moored_ship(canvas, to_canvas, (start, depth + 3), (end, depth + 3))
    _draw_moored_ship(canvas, to_canvas, (end + 3, 0), (end + 3, depth))
    crane_color = canvas.sample_gray(0.6, 3, 0.3)
    for x in rng.uniform(start, end, rng.integers(0, 7)):
        foot, boom = to_canvas(np.array([(x, depth - 6), (x, depth + 6)]))
        canvas.draw_line(foot, boom, 1.5, crane_color, 7)
    return build_rectangle(start, inland_y, end, depth + 2)


def _draw_marina(
    canvas: Canvas, to_canvas: ShoreTransform, start: float, end: float, depth: float
) -> Array:
    rng = canvas.rng
    boat_color, spacing = canvas.sample_gray(1, 3), rng.uniform(8, 14)
    for x in np.arange(start + 4, end - 3, spacing):
        for y in np.arange(0, depth * rng.uniform(0.6, 0.8), 4):
            segment_start, segment_end = to_canvas(np.array([(x, y), (x, y + 4)]))
            width = spacing * rng.uniform(0.15, 0.55)
            canvas.draw_line(
                segment_start,
                segment_end,
                width,
                boat_color * rng.uniform(0.6, 1.3),
                sample_log_uniform(rng, 1, 4),
            )
    breakwater = to_canvas(np.array([(start, 0), (start, depth), (end - 6, depth)]))
    for segment_start, segment_end in pairwise(breakwater):
        canvas.draw_line(segment_start, segment_end, 2.5, canvas.sample_gray(1, 1.8), 1.6)
    return build_rectangle(start, -2, end, depth)
