"""Measures the effect of simulated surroundings: python -m benchmarks.radiometry OPTICAL SAR.

The inputs are an 8-bit pair on one grid.
"""

import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import rasterio

from dbf_plugin import Job, Target, detect
from dbf_plugin.arrays import Array
from dbf_plugin.preprocessing.radiometry import normalize_image
from dbf_plugin.raster.geotiff import NORTH, WEST, write_geotiff


def read_pixels(path: str) -> tuple[Array, float]:
    """Return values in the range of Sentinel-2 reflectance, and the pixel size in meters."""
    with rasterio.open(path) as raster:
        pixels = raster.read().transpose(1, 2, 0).astype(np.float32)
        return (pixels - pixels.min()) * 11 + 300, raster.res[0]


def build_surroundings(optical: Array, sar: Array) -> dict[str, tuple[str, Array]]:
    """Return, by title, the modality to extend eastward and the pixels to append."""

    def generate_noise(sigma: float) -> Array:
        noise: Array = np.random.default_rng(0).normal(size=optical.shape[:2])
        noise = cv2.GaussianBlur(noise, (0, 0), sigma)
        return np.dstack([noise / noise.std()] * optical.shape[2])

    return {
        "Snow": ("optical", 500 + 7000 * np.clip(0.7 + 0.5 * generate_noise(1.5), 0, 1)),
        "Desert": ("optical", 3500 + 300 * generate_noise(1.5)),
        "Cloud": ("optical", 7000 + 300 * generate_noise(15)),
        "Sea": ("optical", 250 + 15 * generate_noise(0.5)),
        "Untagged fill of -32767": ("optical", np.full_like(optical, -32767)),
        "Optical, 3 times as bright": ("optical", optical[:, ::-1] * 3),
        "Optical, a third as bright": ("optical", optical[:, ::-1] / 3),
        "SAR, 3 times as bright": ("sar", sar[:, ::-1] * 3),
        "SAR, a third as bright": ("sar", sar[:, ::-1] / 3),
    }


def compute_agreement_f1(actual: list[Target], expected: list[Target]) -> float:
    """A match has the same class, and its center within a third of its size."""
    unmatched = list(expected)
    for target in actual:
        for other in unmatched:
            offset = np.mean(target.corners, 0) - np.mean(other.corners, 0)
            size_m = max(target.width_m, target.height_m)
            if other.kind == target.kind and np.hypot(*offset) < size_m / 3:
                unmatched.remove(other)
                break
    return 2 * (len(expected) - len(unmatched)) / (len(actual) + len(expected))


def main(optical_path: str, sar_path: str) -> None:
    (optical, pixel_m), (sar, _) = read_pixels(optical_path), read_pixels(sar_path)
    images = {"optical": optical, "sar": sar}
    height, width = optical.shape[:2]
    extent = (WEST, NORTH - height * pixel_m, WEST + width * pixel_m, NORTH)

    def detect_targets(images: dict[str, Array]) -> list[Target]:
        with tempfile.TemporaryDirectory() as directory:
            optical_file, sar_file = (
                write_geotiff(Path(directory, f"{name}.tif"), image.astype(np.int16), pixel_m)
                for name, image in images.items()
            )
            return list(detect(Job(optical_file, sar_file, extent=extent)).targets)

    expected = detect_targets(images)
    print(f"{len(expected)} targets\n\n| Beside the pair | F1 |\n|---|---|")
    for title, (modality, pixels) in build_surroundings(optical, sar).items():
        actual = detect_targets(images | {modality: np.hstack([images[modality], pixels])})
        print(f"| {title} | {compute_agreement_f1(actual, expected):.2f} |")

    cv2.setNumThreads(1)
    for modality, image in images.items():
        mosaic = np.pad(image, ((0, -height % 2048), (0, -width % 2048), (0, 0)), "symmetric")
        valid_mask, start_time = np.ones(mosaic.shape[:2], bool), time.process_time()
        normalize_image(mosaic, valid_mask, pixel_m)
        cpu_ms = 1e9 * (time.process_time() - start_time) / valid_mask.size
        print(f"{modality}: {cpu_ms:.0f} ms of CPU per million pixels")


if __name__ == "__main__":
    main(*sys.argv[1:])
