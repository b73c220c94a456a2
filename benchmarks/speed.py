"""Times `dbf-yolo detect` against SAHI, --exhaustive and an earlier release.

python -m benchmarks.speed SAHI_PYTHON DATA BASELINE_CHECKOUT
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from dbf_plugin import Feedback, Job
from dbf_plugin.detection.plan import plan_detection

from .harness import measure_process, write_mosaic_pair

COMPARISON_SIZE_PX, SENTINEL_2_SIZE_PX = 4096, 10_980
SAHI_DEFAULT_OVERLAP = 0.2
REPEAT_COUNT = 3
# Suburbs, farmland and hills from the validation pairs, and the tank farms and port of Long Beach.
SOURCES = {
    "ordinary": [f"open/sentinel-pairs/{number}_" for number in (216, 262, 270)],
    "dense": ["long-beach/"],
}
CASES = (
    ("ordinary", 240),
    ("ordinary", COMPARISON_SIZE_PX),
    ("dense", COMPARISON_SIZE_PX),
    ("ordinary", SENTINEL_2_SIZE_PX),
)


def main(directory: Path, peer_python: str, data_directory: Path, baseline: Path) -> None:
    print("| Scene | Program | Seconds | Peak memory, MB | Time / default |\n" + "|---" * 5 + "|")
    for scene_name, size_px in CASES:
        prefixes = [f"{data_directory}/{prefix}" for prefix in SOURCES[scene_name]]
        optical, sar = write_mosaic_pair(directory, size_px, prefixes)
        flags = ("detect", f"--optical={optical}", f"--sar={sar}", "--overwrite")
        default = (sys.executable, "-m", "dbf_plugin", *flags, f"--output={directory}/new.gpkg")
        commands: dict[str, tuple[object, ...]] = {
            "default": default,
            "baseline": (
                *("env", f"PYTHONPATH={baseline}", sys.executable, "-Pm", "dbf_plugin", *flags),
                f"--output={directory}/old.gpkg",
            ),
        }
        if size_px == COMPARISON_SIZE_PX:
            pixel_m = 1000 * plan_detection(Job(optical, sar), Feedback()).area_km2 ** 0.5 / size_px
            commands["--exhaustive"] = (*default, "--exhaustive")
            # The baseline's graph spares SAHI the footprint head, which it would not use.
            commands["SAHI"] = (
                *(peer_python, "-m", "benchmarks.sahi_peer", baseline / "models", optical),
                *(pixel_m, SAHI_DEFAULT_OVERLAP, directory / "out.json"),
            )
        # The programs alternate, so that a change in the machine's load affects them alike.
        rounds = [
            [measure_process(*command) for command in commands.values()]
            for _ in range(REPEAT_COUNT)
        ]
        medians = np.median(rounds, 0)
        for name, (seconds, memory_mb) in zip(commands, medians, strict=True):
            print(
                f"| {size_px:,}², {scene_name} | {name} | {seconds:.2f} | {memory_mb:.0f} | "
                f"{seconds / medians[0, 0]:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temp_directory:
        main(Path(temp_directory), sys.argv[1], *(Path(path).resolve() for path in sys.argv[2:]))
