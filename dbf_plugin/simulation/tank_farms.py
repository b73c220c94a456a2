"""Tank farms, and their hard negatives: square roofs, ponds and roundabouts."""

import numpy as np

from ..arrays import Array
from ..core.classes import MIN_TANK_DIAMETER_M, TANK
from ..datasets.annotations import Label
from ..geometry.polygons import build_circle, build_strip
from .canvas import PIXEL_M, Canvas
from .noise import get_unit_vector, sample_log_uniform


def draw_tank_farm(canvas: Canvas, tank_fraction: float) -> None:
    """Draw a grid of plots: `tank_fraction` of them tanks, and the rest hard negatives."""
    rng = canvas.rng
    max_size = sample_log_uniform(rng, 6.5, 23 if rng.random() < 0.6 else 11)
    pitch = max_size * rng.uniform(1.02, 2)
    angle = rng.uniform(0, np.pi)
    axes = np.stack([get_unit_vector(angle), get_unit_vector(angle + np.pi / 2)]) * pitch
    grid_shape = rng.integers(
        1, int(np.clip(0.8 * canvas.size.min() / pitch, 2, 7)), 2, endpoint=True
    )
    farm_center = canvas.size * rng.uniform(0.35, 0.65, 2)
    axes[1] += axes[0] * rng.choice([0, 0, 0.5])
    plots = [
        farm_center + (np.array(cell) - (grid_shape - 1) / 2) @ axes
        for cell in np.ndindex(*grid_shape)
    ]
    plots = [plot for plot in plots if rng.random() < 0.85]

    background_color, bund_gain = canvas.sample_gray(0.35, 2.1, 0.12), rng.uniform(0.6, 1.5)
    backscatter = sample_log_uniform(rng, 0.45, 1.3)
    surface_draw = rng.random()
    if surface_draw < 0.45:  # bare soil or sand, with the background's clutter
        boundary = (
            build_circle(np.zeros(2), 1.5)[::2]
            * rng.uniform(0.8, 1.3, (12, 1))
            * (grid_shape + 0.5)
        )
        canvas.blend_polygon(
            farm_center + boundary @ axes, background_color * 1.2, rng.uniform(0.35, 0.8)
        )
        canvas.fill_polygon(
            farm_center + boundary @ axes, backscatter=backscatter if surface_draw < 0.3 else None
        )
    elif surface_draw < 0.75:
        for plot in plots:
            canvas.draw_line(
                plot - axes[0] / 2,
                plot + axes[0] / 2,
                pitch,
                background_color * bund_gain,
                backscatter,
            )
            inner_offset = axes[0] * 0.44
            canvas.draw_line(
                plot - inner_offset,
                plot + inner_offset,
                pitch * 0.88,
                background_color * rng.uniform(0.8, 1.2),
                0.7 * backscatter,
            )
    roof_color = (
        canvas.sample_gray(1.6, 6) if rng.random() < 0.65 else canvas.sample_gray(0.3, 1.6, 0.15)
    )
    has_floating_roof, min_size_fraction = rng.random() < 0.45, rng.choice([0.97, 0.5])
    jitter = rng.choice([0.15, 1])
    for plot in plots:
        diameter = max_size * rng.uniform(min_size_fraction, 1)
        color = (
            roof_color * rng.uniform(0.85, 1.15)
            if rng.random() < 0.7
            else canvas.sample_gray(0.4, 4, 0.2)
        )
        center = plot + rng.uniform(-1, 1, 2) * jitter * (pitch - diameter) / 2
        if rng.random() < tank_fraction:
            draw_tank(canvas, center, diameter, color, has_floating_roof and diameter > 7)
        else:
            _draw_hard_negative(canvas, center, diameter, color, axes[0] / pitch)


def draw_sheds(canvas: Canvas) -> None:
    """Draw small bright roofs, which resemble small tanks after blurring."""
    rng = canvas.rng
    along, max_size = get_unit_vector(rng.uniform(0, np.pi)), rng.uniform(3, 7)
    cluster_center, spread = canvas.size * rng.random(2), rng.uniform(10, 50)
    for center in rng.normal(cluster_center, spread, (rng.integers(3, 60), 2)):
        half_length = along * rng.uniform(1, max_size / 2)
        width = rng.uniform(1.5, 0.7 * max_size)
        canvas.draw_line(
            center - half_length,
            center + half_length,
            width,
            canvas.sample_gray(0.8, 3),
            rng.uniform(0.8, 3),
        )


def draw_tank(
    canvas: Canvas, center: Array, diameter: float, roof_color: Array, has_floating_roof: bool
) -> None:
    rng = canvas.rng
    drawn_diameter = diameter - 0.5  # fillPoly includes the border pixels
    shadow_offset = canvas.shadow_offset * rng.uniform(1, 2.8)
    canvas.draw_shadow(build_circle(center + shadow_offset, drawn_diameter), rng.uniform(0.5, 0.85))
    canvas.fill_polygon(build_circle(center, drawn_diameter), roof_color)
    if has_floating_roof:  # the wall shades a crescent of the sunken roof
        canvas.fill_polygon(
            build_circle(center, drawn_diameter), np.maximum(roof_color, canvas.sample_gray(1, 3))
        )
        canvas.fill_polygon(build_circle(center, drawn_diameter - 1.4), roof_color * 0.2)
        roof_offset = shadow_offset * rng.uniform(0, 0.5)
        lit_diameter = max(drawn_diameter - 1.4 - 2 * float(np.hypot(*roof_offset)), 1)
        canvas.fill_polygon(
            build_circle(center + roof_offset, lit_diameter), roof_color * rng.uniform(0.55, 1)
        )
    elif rng.random() < 0.5:
        canvas.fill_polygon(
            build_circle(
                center - canvas.shadow_offset * drawn_diameter / 12, drawn_diameter * 0.65
            ),
            roof_color * 1.2,
        )
    draw_tank_backscatter(canvas, center, diameter)
    is_too_small = diameter * PIXEL_M < MIN_TANK_DIAMETER_M
    canvas.labels.append(Label(TANK, build_circle(center, diameter), ignored=is_too_small))


def draw_tank_backscatter(canvas: Canvas, center: Array, diameter: float) -> None:
    """Draw the double bounce of the near wall, which Sentinel-1 resolves as a 40 m spot."""
    rng, radar_direction = canvas.rng, canvas.radar_direction
    layover_offset = radar_direction * diameter * canvas.layover + rng.normal(0, 0.7, 2)
    canvas.fill_polygon(
        build_circle(center - radar_direction * diameter / 4, diameter),
        backscatter=rng.uniform(0.35, 0.8),
    )
    for position in [center + layover_offset, center - layover_offset][
        : 1 + (diameter > 12 and rng.random() < 0.4)
    ]:
        spot = build_circle(np.zeros(2), rng.uniform(3.5, 5.5) + diameter / 6) * (
            1,
            rng.uniform(1, 1.5),
        )
        canvas.fill_polygon(
            position + spot,
            backscatter=canvas.tank_backscatter * sample_log_uniform(rng, 0.55, 1.5),
        )


def _draw_hard_negative(
    canvas: Canvas, center: Array, size: float, roof_color: Array, along: Array
) -> None:
    rng = canvas.rng
    shape_draw = rng.random()
    if shape_draw < 0.8:
        half_length = along * size * rng.uniform(0.4, 0.6)
        footprint = build_strip(
            center - half_length, center + half_length, size * rng.uniform(0.55, 0.95)
        )
        canvas.draw_shadow(
            footprint + canvas.shadow_offset * rng.uniform(0.5, 2), rng.uniform(0.4, 0.8)
        )
        canvas.fill_polygon(footprint, roof_color, sample_log_uniform(rng, 0.5, 4))
    elif shape_draw < 0.9:
        canvas.fill_polygon(build_circle(center, size), canvas.sample_gray(0.9, 1.6), 1.0)
        canvas.fill_polygon(
            build_circle(center, size * 0.8), canvas.sample_gray(0.08, 0.35) * (0.8, 1.1, 0.9), 0.2
        )
    else:
        vertices = build_circle(np.zeros(2), size)[::3] * rng.uniform(0.4, 1.3, (8, 1))
        canvas.fill_polygon(center + vertices, canvas.sample_gray(1, 3), 0.8)
