"""Times batch runs and the training loader at two sizes, and a Dask cluster: many.py DATA."""

import sys
import tempfile
import time
from pathlib import Path

import cv2
from distributed import LocalCluster

from dbf_plugin.datasets.open_data import read_open_data
from dbf_plugin.training.batches import SAMPLE_SIZES_PX, BatchDataset
from dbf_plugin.training.sampler import Sampler

from .harness import measure_process, write_mosaic_pair

LABELS_DIRECTORY = Path(__file__).resolve().parent.parent / "labels"
CLUSTER_SCENE_PX = 6144
CLUSTER_PAIR_COUNT = 6


def benchmark_batch_runs(directory: Path, data_directory: Path) -> None:
    pairs = sorted((data_directory.resolve() / "open/sentinel-pairs").glob("*_optical.tif"))
    for pair_count in (6, 60):
        rows = [
            f"{path},{path.with_name(path.name.replace('optical', 'sar'))}\n"
            for path in pairs[:pair_count]
        ]
        (directory / "pairs.csv").write_text("optical,sar\n" + "".join(rows))
        arguments = (
            "batch",
            f"--pairs={directory}/pairs.csv",
            f"--output={directory}/{pair_count}",
        )
        (first_run_s, memory_mb), (rerun_s, _) = (
            measure_process(sys.executable, "-m", "dbf_plugin", *arguments) for _ in range(2)
        )
        print(
            f"Batch of {pair_count} pairs: {first_run_s:.1f} s, "
            f"{memory_mb:.0f} MB; again {rerun_s:.1f} s"
        )


def benchmark_cluster(directory: Path, data_directory: Path) -> None:
    """Both runs share this machine's cores, so the difference is the cluster's overhead."""
    paths = sorted((data_directory / "open/sentinel-pairs").glob("*_optical.tif"))
    prefixes = [str(path).removesuffix("optical.tif") for path in paths[-CLUSTER_PAIR_COUNT:]]
    optical_path, sar_path = write_mosaic_pair(directory, CLUSTER_SCENE_PX, prefixes)
    (directory / "scene.csv").write_text(f"optical,sar\n{optical_path},{sar_path}\n")
    command = (sys.executable, "-m", "dbf_plugin", "batch", f"--pairs={directory}/scene.csv")
    local_s, _ = measure_process(*command, f"--output={directory}/local")
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        # The first run includes each worker's imports and its loading of the model.
        cold_s, warm_s = (
            measure_process(
                *command, f"--output={directory}/{name}", f"--scheduler={cluster.scheduler_address}"
            )[0]
            for name in ("cold", "warm")
        )
    print(
        f"Scene of {CLUSTER_SCENE_PX} px: one process {local_s:.1f} s; two Dask workers "
        f"{cold_s:.1f} s, again {warm_s:.1f} s"
    )


def benchmark_loader(data_directory: Path) -> None:
    cv2.setNumThreads(0)
    scenes = read_open_data(data_directory / "open", LABELS_DIRECTORY, validation=False)
    scenes = [scene.to_training_input() for scene in scenes]  # as `train_network` does
    for subset in (scenes[::10], scenes):
        batches = BatchDataset(Sampler(subset, 5, simulate=True), 12, seed=0)
        for scene in subset:
            _ = scene.brightness_tables
        start_time = time.perf_counter()
        pixel_count = sum(
            batches[index].occlusion.numel() for index in range(4 * len(SAMPLE_SIZES_PX))
        )
        megapixels_per_s = pixel_count / 1e6 / (time.perf_counter() - start_time)
        print(f"Loader on {len(subset):,} scenes: {megapixels_per_s:.1f} Mpx/s on one core")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temp_directory:
        benchmark_batch_runs(Path(temp_directory), Path(sys.argv[1]))
        benchmark_cluster(Path(temp_directory), Path(sys.argv[1]))
    benchmark_loader(Path(sys.argv[1]))
