"""Simulate a small scene, run detection on it and render the result."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from .. import detect
from ..core.appearance import CLASS_COLORS
from ..core.job import Job
from ..core.results import Target
from ..core.task_jobs import DemoJob
from ..core.tasks import DEMO
from .terminal import TerminalFeedback

RENDER_SCALE = 2


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "directory", type=Path, nargs="?", default=Path("demo"), help="default: demo"
    )


def run_command(arguments: Namespace) -> None:
    directory, feedback = arguments.directory, TerminalFeedback()
    optical_path, sar_path = DEMO.run(DemoJob(directory), feedback).paths
    job = Job(optical_path, sar_path, directory / "demo-targets.gpkg", overwrite=True)
    result = detect(job, feedback)
    image_path = directory / "demo-targets.png"
    image_path.write_bytes(_render_png(optical_path, sar_path, result.targets))
    print(f"{result.summary()} The scene is simulated. See {image_path}")


def _render_png(optical_path: str, sar_path: str, targets: list[Target]) -> bytes:
    """Draw the targets' footprints on the optical and the SAR image, side by side."""
    import cv2
    import numpy as np
    import rasterio

    images = []
    for path, band_numbers in ((optical_path, [1, 2, 3]), (sar_path, [1, 1, 1])):
        with rasterio.open(path) as raster:
            bands, transform = raster.read(band_numbers), raster.transform
        image = cv2.resize(cv2.merge(list(bands)), None, fx=RENDER_SCALE, fy=RENDER_SCALE)
        for target in targets:
            offsets = np.array(target.footprint) - (transform.c, transform.f)
            vertices = offsets * RENDER_SCALE / (transform.a, transform.e)
            cv2.polylines(
                image, [vertices.round().astype(np.int32)], True, CLASS_COLORS[target.kind]
            )
        images.append(image)
    return cv2.imencode(".png", np.hstack(images)[..., ::-1])[1].tobytes()
