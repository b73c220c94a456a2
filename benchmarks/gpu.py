"""Tests and times the CUDA path against the CPU: python -m benchmarks.gpu."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import shapely

from dbf_plugin.vector.table import read_table

from .harness import measure_process, write_simulated_pair

SCENE_SIZES_PX = (200, 4096, 10_980)
DEVICES = ("cuda", "auto", "cpu", "cpu-float32")
MIN_AGREEMENT = 0.97
MAX_CENTER_DISTANCE_M = 15


def compute_agreement(first_path: Path, second_path: Path) -> float:
    """Return the F1 of two results, matching targets by their centers."""
    first, second = (
        shapely.centroid(read_table(path).geometries) for path in (first_path, second_path)
    )
    pairs = shapely.STRtree(second).query(first, "dwithin", MAX_CENTER_DISTANCE_M)
    return sum(len(np.unique(indices)) for indices in pairs) / (len(first) + len(second))


def main(directory: Path) -> None:
    for size_px in SCENE_SIZES_PX:
        optical, sar = write_simulated_pair(directory, size_px)
        command = (
            sys.executable,
            "-m",
            "dbf_plugin",
            "detect",
            f"--optical={optical}",
            f"--sar={sar}",
        )
        outputs = {device: directory / f"{device}-{size_px}.gpkg" for device in DEVICES}
        for device, output in outputs.items():
            # The reference runs everywhere, as CUDA does.
            flags = ["--exhaustive"] if device == "cpu-float32" else []
            seconds, memory_mb = measure_process(
                *command, f"--device={device}", f"--output={output}", *flags
            )
            print(f"{size_px:,}², {device}: {seconds:.1f} s, {memory_mb:.0f} MB", flush=True)
        notes = read_table(outputs["cuda"]).provenance["notes"]
        if failures := [note for note in notes if "torch failed" in note]:
            sys.exit(failures[0])
        if (f1 := compute_agreement(outputs["cuda"], outputs["cpu-float32"])) < MIN_AGREEMENT:
            sys.exit(f"CUDA agrees with cpu-float32 at F1 {f1:.3f}, below {MIN_AGREEMENT}.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temp_directory:
        main(Path(temp_directory))
