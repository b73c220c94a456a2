"""Test helpers: raster variants, layers, and the agreement between two runs."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from rasterio.warp import Resampling, calculate_default_transform, reproject

from dbf_plugin import Feedback
from dbf_plugin.cli.main import main

ROOT = Path(__file__).resolve().parents[2]
DATA = Path(os.environ.get("DBF_YOLO_DATA", ROOT.parent / "shared" / "data")).resolve()
requires_real_data = pytest.mark.skipif(
    not DATA.is_dir(), reason="DBF_YOLO_DATA has no real imagery"
)
requires_cuda = pytest.mark.usefixtures("cuda_device")


@dataclass(frozen=True)
class Image:
    pixels: np.ndarray  # bands first
    crs: object
    transform: rasterio.Affine

    @classmethod
    def open(cls, path):
        with rasterio.open(path) as raster:
            return cls(raster.read(), raster.crs, raster.transform)

    def with_pixels(self, pixels, dtype=None):
        return replace(self, pixels=np.asarray(pixels, dtype))

    def with_transform(self, affine):
        return replace(self, transform=self.transform @ affine)

    def pad(self, width, value):
        pixels = np.pad(self.pixels, [(0, 0), (width,) * 2, (width,) * 2], constant_values=value)
        return self.with_pixels(pixels).with_transform(rasterio.Affine.translation(-width, -width))

    def reproject(self, crs, refinement=2):
        count, height, width = self.pixels.shape
        bounds = rasterio.transform.array_bounds(height, width, self.transform)
        transform, width, height = calculate_default_transform(
            self.crs, crs, width, height, *bounds
        )
        transform @= rasterio.Affine.scale(1 / refinement)
        pixels = np.zeros((count, height * refinement, width * refinement), self.pixels.dtype)
        source_and_destination = {
            "src_transform": self.transform,
            "src_crs": self.crs,
            "dst_transform": transform,
        }
        reproject(
            self.pixels, pixels, dst_crs=crs, resampling=Resampling.cubic, **source_and_destination
        )
        return Image(pixels, crs, transform)

    def save(self, path, driver="GTiff", attributes=None, **options):
        count, height, width = self.pixels.shape
        profile = {
            "crs": self.crs,
            "transform": self.transform,
            "dtype": self.pixels.dtype,
            **options,
        }
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with rasterio.open(path, "w", driver, width, height, count, **profile) as raster:
            for name, value in (attributes or {}).items():
                setattr(raster, name, value)
            raster.write(self.pixels)
        return path


class RecordingFeedback(Feedback):
    def __init__(self):
        self.text, self.steps = "", []

    def note(self, message):
        self.text += f"{message}\n"

    def progress(self, done, total):
        self.steps.append((done, total))


def compute_agreement_f1(first, second):
    """A match has the same class, and its center within a third of its size."""
    unmatched, matched = list(second), 0
    for target in first:
        for other in unmatched:
            east = ((target.lon - other.lon + 180) % 360 - 180) * np.cos(np.radians(target.lat))
            distance_m = 111_200 * np.hypot(east, target.lat - other.lat)
            if other.kind == target.kind and distance_m < max(target.width_m, target.height_m) / 3:
                unmatched.remove(other)
                matched += 1
                break
    return 2 * matched / (len(first) + len(second))


def run_cli(name, *flags, **options):
    """Run dbf-yolo, and return its exit status."""
    named = (f"--{option.replace('_', '-')}={value}" for option, value in options.items())
    return main([name, *named, *map(str, flags)])


def write_layer(path, shapes, crs="EPSG:32626", **columns):
    values = [
        np.array(v, object if {str, type(None)} & set(map(type, v)) else float)
        for v in columns.values()
    ]
    pyogrio.raw.write(
        path, shapely.to_wkb(shapes), values, list(columns), crs=crs, geometry_type="Unknown"
    )
    return path


def build_square(x, y=0, size_m=50):
    """Offsets are in meters from the origin of the demo scene."""
    return shapely.box(500_000 + x, 3_200_000 + y, 500_000 + x + size_m, 3_200_000 + y + size_m)
