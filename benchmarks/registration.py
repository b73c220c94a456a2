"""Shifts the SAR image of each real pair and measures the residual: registration.py DATA."""

import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from dbf_plugin import Feedback, Job
from dbf_plugin.geometry.grid import Window
from dbf_plugin.preprocessing.imagery import open_imagery
from dbf_plugin.preprocessing.patch import read_network_input
from dbf_plugin.preprocessing.registration import MAX_SHIFT_M, MIN_SHIFT_M, estimate_offset
from dbf_plugin.preprocessing.sensor import SensorReader
from dbf_plugin.simulation.noise import get_unit_vector


def compute_mutual_information(optical: SensorReader, sar: SensorReader, window: Window) -> float:
    """Mutual information of intensities is independent of the gradient-based estimate."""
    pixels = read_network_input(optical, sar, window).to_pixels()
    green, backscatter = pixels[..., 1], pixels[..., 3]
    valid_mask = (green > 0) & (backscatter > 0)
    joint = np.histogram2d(green[valid_mask], backscatter[valid_mask], 32, [(0, 256)] * 2)[0] + 1e-9
    joint /= joint.sum()
    return float((joint * np.log(joint / np.outer(joint.sum(1), joint.sum(0)))).sum())


def main(data_directory: Path) -> None:
    rng = np.random.default_rng(0)
    baseline_distances, errors, gains = [], [], []
    for path in sorted((data_directory / "open" / "sentinel-pairs").glob("*_optical.tif")):
        job = Job(path, path.with_name(path.name.replace("optical", "sar")), align=False)
        with ExitStack() as resources:
            imagery = open_imagery(job, 5, resources, Feedback().note)
            optical, sar, overlap = imagery.optical, imagery.sar, imagery.layout.overlap
            assert optical and sar
            baseline_offset = estimate_offset(optical, sar, overlap)
            baseline_distances.append(
                np.nan if baseline_offset is None else np.hypot(*baseline_offset)
            )
            if baseline_offset is not None and np.hypot(*baseline_offset) >= MIN_SHIFT_M:
                baseline_information = compute_mutual_information(
                    optical, sar, imagery.layout.bounds
                )
                sar.offset_m = baseline_offset
                gains.append(
                    compute_mutual_information(optical, sar, imagery.layout.bounds)
                    / baseline_information
                    - 1
                )
            sar.offset_m = get_unit_vector(rng.uniform(0, 2 * np.pi)) * rng.uniform(30, MAX_SHIFT_M)
            estimated_offset = estimate_offset(optical, sar, overlap)
            residual = (
                np.full(2, np.inf) if estimated_offset is None else estimated_offset + sar.offset_m
            )
            residuals = np.array(
                [residual, residual - (0 if baseline_offset is None else baseline_offset)]
            )
            errors.append(np.hypot(*residuals.T) / sar.raster.georeference.pixel_m.mean())
    baseline_m, error_px = np.array(baseline_distances), np.array(errors)
    unreliable_count = np.isinf(error_px[:, 0]).sum()
    print(
        f"{len(errors)} pairs shifted by 30 to {MAX_SHIFT_M} m; "
        f"{unreliable_count} without a reliable estimate."
    )
    for reference, error in zip(
        ("published position", "unshifted estimate"), error_px.T, strict=True
    ):
        print(f"Within 2 px of the pair's {reference}: {(error <= 2).sum()}")
    corrections_m = np.sort(baseline_m[baseline_m >= MIN_SHIFT_M]).round()
    print(
        f"As published: {np.isnan(baseline_m).sum()} without a reliable estimate, "
        f" {len(corrections_m)} moved, by {corrections_m} m"
    )
    print(f"Change in their mutual information, in %: {np.sort(100 * np.array(gains)).round()}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
