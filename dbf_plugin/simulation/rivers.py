"""Rivers with bridges, and their hard negatives: ships, groins, roads and dry channels."""

import numpy as np

from ..arrays import Array
from ..core.classes import BRIDGE, BRIDGE_MARGIN_M
from ..datasets.annotations import Label
from ..geometry.polygons import build_strip
from .canvas import PIXEL_M, Canvas
from .noise import generate_fractal_noise, get_unit_vector, sample_log_uniform


def draw_river(canvas: Canvas, bridge_count: int, is_dry: bool = False) -> None:
    rng, min_size = canvas.rng, canvas.size.min()
    is_strait = rng.random() < (0.6 if min_size > 240 else 0.12)
    max_width = 0.45 * min_size if rng.random() < 0.7 else 12
    width = (
        rng.uniform(0.45, 1.05) * min_size if is_strait else sample_log_uniform(rng, 5.5, max_width)
    )
    angle = rng.uniform(0, 2 * np.pi)
    along, across = get_unit_vector(angle), get_unit_vector(angle + np.pi / 2)
    positions = np.arange(-canvas.size.max(), canvas.size.max(), 2.0)

    def generate_offsets(scale_px: float, decay: float) -> Array:
        return generate_fractal_noise(rng, (1, len(positions)), scale_px, decay).ravel()

    meander_offsets = generate_offsets(40 + width, 0.15) * rng.uniform(0, 14)
    centerline = (
        canvas.size * rng.uniform(0.4, 0.6, 2)
        + np.outer(positions, along)
        + np.outer(meander_offsets, across)
    )
    roughness = rng.uniform(0, 0.08) * width
    left, right = (
        centerline
        + np.outer(sign * np.maximum(width / 2 + roughness * generate_offsets(25, 0.5), 3), across)
        for sign in (-1, 1)
    )
    if rng.random() < 0.6:
        bank_offset = across * rng.uniform(0.5, 5)
        color = (
            canvas.sample_gray(0.8, 2)
            if rng.random() < 0.5
            else canvas.sample_gray(0.2, 0.6) * (0.8, 1.2, 0.7)
        )
        canvas.fill_polygon(
            np.vstack([left - bank_offset, (right + bank_offset)[::-1]]),
            color,
            rng.uniform(0.6, 1.4),
        )
    bed_appearance = (
        (canvas.sample_gray(0.9, 2.2), rng.uniform(0.4, 0.9)) if is_dry else canvas.sample_water()
    )
    canvas.fill_polygon(np.vstack([left, right[::-1]]), *bed_appearance)

    def sample_index() -> int:
        return int(len(positions) / 2 + rng.uniform(-0.2, 0.2) * min_size)

    for _ in range(0 if is_dry else rng.poisson(width / 40)):
        i = sample_index()
        draw_ship(
            canvas,
            centerline[i] + across * rng.uniform(-0.3, 0.3) * width,
            centerline[i + 1] - centerline[i],
        )
    if rng.random() < 0.25:
        color, length_fraction = canvas.sample_gray(0.7, 2), rng.uniform(0.1, 0.35)
        for i in range(sample_index(), sample_index(), rng.integers(5, 14)):
            canvas.draw_line(
                left[i], left[i] + (right[i] - left[i]) * length_fraction, 1.5, color, 1.2
            )

    bridge_indices: list[int] = []
    for i in (sample_index() for _ in range(bridge_count)):
        j = i + int(np.clip(rng.normal(0, 0.12), -0.35, 0.35) * width)
        if all(
            abs(i - other_index) > 9 + 0.25 * width for other_index in bridge_indices
        ) and j < len(positions):
            bridge_indices.append(i)
            deck = draw_crossing(canvas, left[i], right[j])
            canvas.labels += [] if is_dry else [Label(BRIDGE, deck)]


def draw_water_crossing(canvas: Canvas, start: Array, end: Array) -> None:
    """Draw one bridge, two parallel bridges or an unlabeled jetty over the background's water."""
    rng, displacement = canvas.rng, end - start
    length = float(np.hypot(*displacement))
    normal = np.array([-displacement[1], displacement[0]]) / length
    start, end = (bank + normal * rng.normal(0, 0.07 * length) for bank in (start, end))
    if rng.random() < 0.1 and length > 20:
        tip = start + displacement * rng.uniform(0.2, 0.55)
        canvas.draw_line(start, tip, rng.uniform(1.5, 5), canvas.sample_gray(0.8, 2.5), 2)
        return
    for offset in [0, rng.choice([-1, 1]) * rng.uniform(14, 24)][: 1 + (rng.random() < 0.1)]:
        deck = draw_crossing(canvas, start + normal * offset, end + normal * offset)
        canvas.labels.append(Label(BRIDGE, deck))


def draw_crossing(canvas: Canvas, start: Array, end: Array) -> Array:
    rng, length = canvas.rng, np.hypot(*(end - start))
    along = (end - start) / length
    start, end = start - 2 * along, end + 2 * along
    width = min(sample_log_uniform(rng, 1.6, 7 if rng.random() < 0.8 else 13), 0.75 * length)
    color = canvas.sample_gray(0.55, 2.6 if rng.random() < 0.6 else 1.3)
    if rng.random() < 0.85:
        for bank, outward in ((start, -along), (end, along)):
            road_end = bank + (outward + rng.normal(0, 0.12, 2)) * rng.uniform(20, 200)
            canvas.draw_line(
                bank, road_end, width * rng.uniform(0.6, 1), color * rng.uniform(0.7, 1), 0.6
            )
    canvas.draw_shadow(
        build_strip(start, end, width) + canvas.shadow_offset * rng.uniform(0.5, 3),
        rng.uniform(0, 0.8),
    )
    canvas.draw_line(start, end, width, color)
    if width > 4 and rng.random() < 0.6:
        canvas.draw_line(start, end, width * rng.uniform(0.15, 0.6), color * rng.uniform(0.4, 1.3))
    draw_deck_backscatter(canvas, start, end, width)
    return build_strip(start, end, width, BRIDGE_MARGIN_M / PIXEL_M)


def draw_deck_backscatter(canvas: Canvas, start: Array, end: Array, width: float) -> None:
    rng, length = canvas.rng, np.hypot(*(end - start))
    along = (end - start) / length
    canvas.draw_line(
        start, end, max(width, rng.uniform(1.5, 4)), backscatter=sample_log_uniform(rng, 0.7, 4)
    )
    if rng.random() < 0.4:  # the multipath return from the water is displaced in range
        range_offset = -canvas.radar_direction * rng.uniform(2, 6)
        canvas.draw_line(
            start + range_offset, end + range_offset, 2, backscatter=sample_log_uniform(rng, 0.6, 4)
        )
    if rng.random() < 0.4:
        for distance in np.arange(2, length, rng.uniform(5, 14)):
            pier = start + along * distance
            canvas.draw_line(
                pier, pier + 2 * along, width + 1, backscatter=sample_log_uniform(rng, 2, 8)
            )


def draw_ship(canvas: Canvas, center: Array, direction: Array, length: float | None = None) -> None:
    rng = canvas.rng
    length = length or sample_log_uniform(rng, 5, 26)
    half_length = direction / np.hypot(*direction) * length / 2
    beam = max(1.5, length / rng.uniform(6, 9))
    canvas.draw_line(
        center - half_length,
        center + half_length,
        beam,
        canvas.sample_gray(0.6, 2.5, 0.3),
        sample_log_uniform(rng, 1.5, 7),
    )
    canvas.draw_line(
        center - half_length * 0.85,
        center - half_length * 0.65,
        beam,
        canvas.sample_gray(1.5, 4),
        6,
    )
