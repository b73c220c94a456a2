"""Benchmark scenes, and the wall time and peak memory of a process."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import rasterio

from dbf_plugin.raster.geotiff import write_geotiff
from dbf_plugin.simulation.demo_scene import build_demo_scene

# Linux counts a parent's memory in its child's peak RSS, so a minimal process starts the child.
PEAK_MEMORY_SCRIPT = """
import os, subprocess, sys
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(usage.ru_maxrss)
sys.exit(status != 0)
"""


def write_simulated_pair(directory: Path, size_px: int) -> list[Path]:
    """Write the demo scene, tiled to `size_px`, like Sentinel-2: uint16, 10 m, UTM."""
    scene, paths = build_demo_scene(), []
    for modality, image in (("optical", scene.optical), ("sar", scene.sar)):
        assert image is not None
        padding = [(0, max(size_px - n, 0)) for n in image.shape[:2]]
        repeated = np.pad(image.astype(np.uint16) * 12, [*padding, (0, 0)], "symmetric")
        paths.append(
            write_geotiff(
                directory / f"{modality}.tif", repeated[:size_px, :size_px], scene.pixel_m
            )
        )
    return paths


def write_mosaic_pair(directory: Path, size_px: int, prefixes: list[str]) -> list[Path]:
    """Repeat the real pairs PREFIX{optical,sar}.tif to `size_px`.

    The files are compressed uint8 in Mercator, so that every pixel is decoded and reprojected.
    """
    paths = []
    for modality in ("optical", "sar"):
        images = []
        for prefix in prefixes:
            with rasterio.open(f"{prefix}{modality}.tif") as source:
                images.append(source.read())
                profile = {"crs": source.crs, "transform": source.transform, "dtype": "uint8"}
        strip = np.concatenate(images, 2)
        padding = [(0, max(size_px - extent, 0)) for extent in strip.shape[1:]]
        mosaic = np.pad(strip, [(0, 0), *padding], "wrap")[:, :size_px, :size_px]
        paths.append(directory / f"{modality}.tif")
        with rasterio.open(
            paths[-1],
            "w",
            "GTiff",
            size_px,
            size_px,
            len(mosaic),
            tiled=True,
            compress="deflate",
            **profile,
        ) as destination:
            destination.write(mosaic)
    return paths


def measure_process(*command: object) -> tuple[float, float]:
    """Run `command`, and return its wall time in seconds and its peak memory in MB."""
    start_time = time.perf_counter()
    peak_kb = subprocess.check_output(
        [sys.executable, "-Sc", PEAK_MEMORY_SCRIPT, *map(str, command)]
    )
    return time.perf_counter() - start_time, int(peak_kb) / 1024
