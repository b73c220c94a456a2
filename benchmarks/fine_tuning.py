"""Fine-tunes on Long Beach's mapped tanks and scores the held-out split.

Usage: fine_tuning.py DATA [FACTOR], where FACTOR downsamples the imagery.
"""

import sys
import tempfile
from pathlib import Path

import rasterio
from rasterio.enums import Resampling

from dbf_plugin.cli.main import main as run_cli

MINUTES = 6


def write_downsampled(source: Path, directory: str, downsampling_factor: float) -> Path:
    with rasterio.open(source) as raster:
        height, width = (round(size_px / downsampling_factor) for size_px in raster.shape)
        pixels = raster.read(out_shape=(height, width), resampling=Resampling.average)
        scale = rasterio.Affine.scale(raster.width / width, raster.height / height)
        profile = raster.meta | {
            "width": width,
            "height": height,
            "transform": raster.transform @ scale,
        }
    with rasterio.open(path := Path(directory, source.name), "w", **profile) as destination:
        destination.write(pixels)
    return path


def main(data_directory: Path, downsampling_factor: float) -> int:
    with tempfile.TemporaryDirectory() as directory:
        inputs = [
            f"--{modality}="
            + str(
                write_downsampled(
                    data_directory / f"long-beach/{modality}.tif", directory, downsampling_factor
                )
            )
            for modality in ("optical", "sar")
        ]
        inputs += [f"--labels={data_directory}/open/sentinel-pairs/mapped/round_buildings.geojson"]
        training_arguments = [
            f"--data={directory}/chips",
            f"--output={directory}/model",
            f"--minutes={MINUTES}",
        ]
        exit_status = run_cli(
            ["exportchips", *inputs, "--single-class=oil_tank", f"--output={directory}/chips"]
        )
        return exit_status or run_cli(["train", *training_arguments])


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), float(sys.argv[2]) if len(sys.argv) > 2 else 1))
