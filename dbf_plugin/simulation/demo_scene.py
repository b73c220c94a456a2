"""A fully simulated scene with all three classes, for the demo and the tests."""

from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from ..arrays import Array
from ..core.classes import BRIDGE, PORT
from ..core.results import Feedback
from ..core.task_jobs import DemoJob
from ..core.task_results import DemoResult
from ..datasets.annotations import Label
from ..datasets.scene import Scene
from ..geometry.polygons import build_rectangle
from ..preprocessing.radiometry import decode_brightness, encode_brightness
from .canvas import PIXEL_M, Canvas
from .clouds import add_cloud
from .harbors import draw_terminal
from .noise import generate_fractal_noise, generate_speckle
from .rivers import draw_crossing, draw_ship
from .tank_farms import draw_tank

WIDTH, HEIGHT = 896, 640
SHORE_Y = 480
STORED_PIXEL_M = 10
FIELD_COLORS = (
    (0.5, 0.7, 0.4),
    (0.7, 0.85, 0.5),
    (1.1, 1.0, 0.75),
    (0.4, 0.55, 0.35),
    (0.9, 0.9, 0.6),
)


def build_demo_scene(seed: int = 3) -> Scene:
    """Render a river with three bridges (one under cloud), a terminal and a tank farm."""
    rng = np.random.default_rng(seed)
    canvas = Canvas(rng, WIDTH, HEIGHT)
    _draw_land(canvas)
    _draw_water(canvas)
    terminal = draw_terminal(canvas, lambda points: points + (0, SHORE_Y), 520, 720, 80)
    canvas.labels.append(Label(PORT, terminal + (0, SHORE_Y)))
    canvas.fill_polygon(build_rectangle(540, 290, 720, 400), np.array([0.95, 0.88, 0.8]), 0.6)
    for column, row in np.ndindex(5, 3):
        center = np.array([560 + 35 * column, 310 + 35 * row], float)
        draw_tank(
            canvas,
            center,
            rng.uniform(9, 16),
            canvas.sample_gray(2.2, 3.5, 0.02),
            has_floating_roof=False,
        )

    background = np.ones((HEIGHT, WIDTH, 1), np.float32)
    optical, sar = canvas.composite(
        encode_brightness(background.repeat(3, 2)), encode_brightness(background), is_sharp=True
    )
    brightness = add_cloud(rng, decode_brightness(optical), _generate_demo_cloud(rng))
    amplitude = decode_brightness(sar) * generate_speckle(rng, sar.shape)[..., None] ** 0.5
    scale = PIXEL_M / STORED_PIXEL_M
    labels = [Label(label.class_id, label.vertices * scale) for label in canvas.labels]
    stored = [
        _encode_stored_image(image, gain, scale)
        for image, gain in ((brightness, 95), (amplitude, 70))
    ]
    return Scene("demo", "simulated", STORED_PIXEL_M, stored[0], stored[1], labels)


def _draw_land(canvas: Canvas) -> None:
    rng = canvas.rng
    for top in range(0, HEIGHT, 54):
        edges = np.cumsum([0, *rng.uniform(30, 110, 30)])
        for left, right in pairwise(edges):
            field_color = np.array(FIELD_COLORS[rng.integers(len(FIELD_COLORS))]) * rng.uniform(
                0.85, 1.15
            )
            canvas.fill_polygon(
                build_rectangle(left, top, right, top + 54), field_color, rng.uniform(0.6, 1.1)
            )
    for x, y in rng.normal((400, 370), (70, 60), (2000, 2)):
        house = build_rectangle(x, y, x + rng.uniform(1, 4), y + rng.uniform(1, 3))
        canvas.fill_polygon(house, canvas.sample_gray(0.6, 1.8), rng.uniform(0.8, 2.5))


def _draw_water(canvas: Canvas) -> None:
    rng = canvas.rng
    water = np.array([0.1, 0.22, 0.3]), 0.1
    x = np.arange(-8, WIDTH + 9, 4.0)
    coast = SHORE_Y + 5 * generate_fractal_noise(rng, (1, len(x)), 30)[0]
    canvas.fill_polygon(
        np.vstack([np.stack([x, coast], 1), [(WIDTH, HEIGHT), (0, HEIGHT)]]), *water
    )
    y = np.arange(-8, SHORE_Y + 40, 4.0)
    center = 190 + 40 * np.sin(y / 110)
    west, east = (np.stack([center + sign * (16 + y / 40), y], 1) for sign in (-1, 1))
    canvas.fill_polygon(np.vstack([west, east[::-1]]), *water)
    for index in (28, 66, 102):
        canvas.labels.append(Label(BRIDGE, draw_crossing(canvas, west[index], east[index + 1])))
    draw_ship(canvas, np.array([380.0, 590]), np.array([1, 0.2]), 30)


def _generate_demo_cloud(rng: Generator) -> Array:
    y, x = np.ogrid[:HEIGHT, :WIDTH]
    density = (
        2.6
        - np.hypot((x - 230) / 55, (y - 100) / 38)
        + 0.3 * generate_fractal_noise(rng, (HEIGHT, WIDTH), 40)
    )
    opacity: Array = density.clip(0, 1).astype(np.float32)
    return opacity


def _encode_stored_image(brightness: Array, gain: float, scale: float) -> Array:
    downsampled = cv2.resize(brightness, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    # Large regions of 0 or 255 would be treated as nodata.
    stored: Array = np.atleast_3d((downsampled * gain + 10).clip(1, 254).astype(np.uint8))
    return stored


def write_demo_pair(job: DemoJob, feedback: Feedback) -> DemoResult:
    """Write the demo scene to `job.directory`. The paths are optical, then SAR."""
    # Imported lazily: training imports this module, and runs without GDAL.
    from ..raster.geotiff import write_geotiff

    scene = build_demo_scene()
    directory = Path(job.directory)
    directory.mkdir(parents=True, exist_ok=True)
    images = {"optical": scene.optical, "sar": scene.sar}
    paths = [
        str(write_geotiff(directory / f"demo-{sensor}.tif", image, scene.pixel_m))
        for sensor, image in images.items()
        if image is not None
    ]
    return DemoResult("The demo scene is simulated.", paths)
