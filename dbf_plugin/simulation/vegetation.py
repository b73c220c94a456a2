"""Forest and inlets over a built-up area, as hard negatives for ports and bridges."""

from itertools import pairwise

import cv2
import numpy as np

from .canvas import Canvas
from .noise import generate_fractal_noise, get_unit_vector, sample_log_uniform


def draw_vegetation(canvas: Canvas) -> None:
    rng, shape = canvas.rng, tuple(canvas.size[::-1].tolist())
    noise = generate_fractal_noise(
        rng, shape, sample_log_uniform(rng, 40, 160), rng.uniform(0.3, 0.6)
    )
    noise -= np.quantile(noise[::4, ::4], rng.uniform(0.3, 0.7))
    if rng.random() < 0.3:
        color, backscatter = canvas.sample_water()
        coverage = np.clip(noise * 30, 0, 1)
        canvas.set_layers(coverage, coverage[..., None] * color, backscatter)
        return
    coverage = np.clip(noise * rng.uniform(5, 30), 0, 1) * rng.uniform(0.85, 0.98)
    elevation = generate_fractal_noise(rng, shape, 30, 0.5)
    x_order, y_order = rng.permutation(2).tolist()
    hillshade = cv2.Sobel(elevation, -1, x_order, y_order)
    canopy = np.exp(
        rng.uniform(0.05, 0.3) * (hillshade + 0.6 * generate_fractal_noise(rng, shape, 6, 0.8))
    )
    canopy_color = canvas.sample_gray(0.08, 0.45, 0.12) * (
        rng.uniform(0.5, 0.9),
        rng.uniform(1.1, 1.7),
        0.6,
    )
    canvas.set_layers(
        coverage, (coverage * canopy)[..., None] * canopy_color, rng.uniform(0.8, 1.3)
    )
    for _ in range(rng.poisson(0.8)):
        headings = rng.uniform(0, np.pi) + np.cumsum(rng.normal(0, 0.1, 20))
        road = np.cumsum(get_unit_vector(headings).T * 15, 0)
        road += canvas.size * rng.uniform(0.2, 0.8, 2) - road[10]
        width, color = sample_log_uniform(rng, 1.2, 5), canvas.sample_gray(0.6, 2)
        for start, end in pairwise(road):
            canvas.draw_line(start, end, width, color, 0.6)
