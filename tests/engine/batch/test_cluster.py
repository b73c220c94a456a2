import csv
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from distributed import Client, LocalCluster
from hypothesis import given, strategies
from support import run_cli

from dbf_plugin.batch import cluster as cluster_module
from dbf_plugin.vector.table import read_table

CLUSTER_OPTIONS = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}


@given(strategies.integers(0, 2000), strategies.integers(1, 64))
def test_blocks_partition_the_tiles_evenly(tile_count, thread_count):
    blocks = cluster_module.partition_tiles(list(range(tile_count)), thread_count)
    assert [tile for block in blocks for tile in block] == list(range(tile_count))
    lengths = [len(block) for block in blocks]
    assert all(0 < x <= min(min(lengths) + 1, cluster_module.MAX_TILES_PER_BLOCK) for x in lengths)


def test_cluster_matches_local_run_after_worker_is_killed(demo, tmp_path):
    for modality in ("optical", "sar"):
        image = getattr(demo, modality)
        # Misregistered, so that the workers must apply the client's offset.
        pixels = np.roll(np.tile(image.pixels, (1, 4, 3)), 3 * (modality == "sar"), 2)
        image.with_pixels(pixels).save(tmp_path / modality / "wide.tif")
    directories = {modality: tmp_path / modality for modality in ("optical", "sar")}
    assert run_cli("batch", **directories, output=tmp_path / "local") == 0

    with (
        LocalCluster(n_workers=2, **CLUSTER_OPTIONS) as cluster,
        Client(cluster) as client,
        ThreadPoolExecutor(1) as pool,
    ):
        worker_pids = client.run(os.getpid)
        future = pool.submit(
            run_cli,
            "batch",
            **directories,
            output=tmp_path / "cluster",
            scheduler=cluster.scheduler_address,
        )
        while not (
            busy_workers := [worker for worker, tasks in client.processing().items() if tasks]
        ):
            assert not future.done()
            time.sleep(0.02)
        os.kill(worker_pids[busy_workers[0]], signal.SIGKILL)
        assert future.result() == 0
    local_table, cluster_table = (
        read_table(tmp_path / name / "merged.gpkg") for name in ("local", "cluster")
    )
    assert local_table.row_count > 0 and list(local_table.geometries) == list(
        cluster_table.geometries
    )
    notes = read_table(next((tmp_path / "cluster/pairs").glob("*.gpkg"))).provenance["notes"]
    assert any("moved the SAR image" in note for note in notes)
    assert list(local_table.get_column("score")) == list(cluster_table.get_column("score"))


def test_lost_scheduler_fails_the_pairs_and_writes_the_summary(demo, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster_module, "CONNECT_TIMEOUT_S", 3)
    rows = "".join(f"{name},{demo.optical_path},\n" for name in "abc")
    (tmp_path / "pairs.csv").write_text(f"name,optical,sar\n{rows}")
    with (
        ThreadPoolExecutor(1) as pool,
        LocalCluster(n_workers=1, processes=False, protocol="tcp", **CLUSTER_OPTIONS) as cluster,
    ):
        # A paused worker accepts no task, so the batch is still waiting when the scheduler closes.
        cluster.workers[0].state.running = False
        options = {"output": tmp_path / "out", "scheduler": cluster.scheduler_address}
        future = pool.submit(run_cli, "batch", pairs=tmp_path / "pairs.csv", **options)
        while not cluster.scheduler.tasks:
            assert not future.done()
            time.sleep(0.02)
    assert future.result() == 1
    with (tmp_path / "out/summary.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["status"] for row in rows] == ["failed"] * 3
    assert all("Dask cluster" in row["message"] for row in rows)
