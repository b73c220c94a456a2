"""Times each feature through QGIS, on simulated data. `make bench-qgis` runs it inside QGIS."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import processing
import pyplugin_installer
from osgeo import gdal
from qgis import utils
from qgis.core import QgsProject, QgsRasterLayer, QgsSettings
from qgis.PyQt.QtCore import QTimer
from qgis.PyQt.QtTest import QTest

IMAGE_SIZES_PX = (200, 7168)
TARGET_COUNTS = (5_000, 50_000)
# A grid of tanks 120 m apart, from the north-west corner of the simulated scenes.
TANK_GRID_SQL = """
WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < {count} - 1)
SELECT 'oil_tank' AS class, 0.3 + i * 7919 % 7000 / 1e4 AS score, 50.0 AS width_m,
  50.0 AS height_m, 0.0 AS lon, 0.0 AS lat, BuildMbr(x, y, x + 50, y + 50, 32626) AS geom
FROM (SELECT i, 500100 + i % 250 * 120 AS x, 3199800 - i / 250 * 120 AS y FROM n)
"""


def measure_duration(action: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    action()
    return time.perf_counter() - start_time


def print_median_duration(label: str, action: Callable[[], object], repeat_count: int = 1) -> None:
    print(
        f"| {label} | {median(measure_duration(action) for _ in range(repeat_count)):.3f} |",
        flush=True,
    )


def run_engine_python(*arguments: object) -> None:
    command = [os.environ["DBF_YOLO_PYTHON"], *map(str, arguments)]
    subprocess.run(command, check=True, env={}, stdout=subprocess.DEVNULL)


def run_qgis_process(*arguments: str) -> None:
    subprocess.run(["qgis_process", *arguments], check=True, capture_output=True)


def time_detection(dock: Any, directory: Path, size_px: int) -> dict[str, str]:
    def run_in_dock() -> None:
        dock.detect_page.run_button.click()
        while dock.detect_page.monitor.is_busy:
            QTest.qWait(5)
        assert dock.detect_page.monitor.status_label.text().startswith("Finished")

    run_engine_python(
        "-c",
        "from benchmarks.harness import *; "
        f"write_simulated_pair(Path({str(directory)!r}), {size_px})",
    )
    images = {
        modality.upper(): str(directory / f"{modality}.tif") for modality in ("sar", "optical")
    }
    QgsProject.instance().clear()
    for name, path in images.items():
        QgsProject.instance().addMapLayer(QgsRasterLayer(path, name))
    QTest.qWait(4000)  # let the plan task and map rendering finish
    inputs = {**images, "OUTPUT": str(directory / "out.shp")}
    flags = [f"--{name.lower()}={value}" for name, value in inputs.items()]
    assignments = [f"{name}={value}" for name, value in inputs.items()]
    interfaces: dict[str, Callable[[], object]] = {
        "command": partial(run_engine_python, "-m", "dbf_plugin", "detect", "--overwrite", *flags),
        "Processing": partial(processing.run, "dbfyolo:detect", inputs),
        "qgis_process": partial(run_qgis_process, "run", "dbfyolo:detect", "--", *assignments),
        "dock": run_in_dock,
    }
    for name, action in interfaces.items():
        print_median_duration(
            f"Detect on {size_px:,}² pixels, {name}", action, 3 if size_px < 1000 else 1
        )
    return images


def time_result(dock: Any, directory: Path, count: int, images: dict[str, str]) -> None:
    def add_repaint(action: Callable[[], object]) -> Callable[[], object]:
        return lambda: (action(), QTest.qWait(1))

    path, truth = directory / f"{count}.gpkg", directory / f"truth-{count}.gpkg"
    options = {"SQLStatement": TANK_GRID_SQL.format(count=count), "SQLDialect": "SQLite"}
    gdal.VectorTranslate(str(path), str(directory / "out.shp"), layerName="targets", **options)
    shutil.copy(path, truth)
    result_panel, prefix = dock.detect_page.result_panel, f"{count:,} targets:"
    print_median_duration(f"{prefix} open", add_repaint(partial(result_panel.open_result, path)))
    print_median_duration(
        f"{prefix} move the slider",
        add_repaint(partial(result_panel.filter_panel.slider.triggerAction, 1)),
        9,
    )
    layers = list(result_panel.current_result.get_class_layers().values())
    inputs = {"TARGETS": layers, "LABELS": layers, "TRUTH": [str(truth)], **images}
    inputs |= {"BEFORE": str(truth), "AFTER": layers[0]}
    outputs = {
        "export": "e.shp",
        "evaluate": "m.gpkg",
        "exportchips": str(count),
        "sites": "s.gpkg",
        "compare": "c.gpkg",
        "report": "r.html",
    }
    for name, output in outputs.items():
        parameters = {**inputs, "OUTPUT": str(directory / output)}
        print_median_duration(
            f"{prefix} {name}", partial(processing.run, f"dbfyolo:{name}", parameters)
        )
    print_median_duration(
        f"{prefix} start the review", add_repaint(partial(dock.tabs.setCurrentIndex, 1))
    )
    print_median_duration(
        f"{prefix} decide and step", add_repaint(partial(QTest.keyClick, dock.review_page, "a")), 25
    )
    dock.tabs.setCurrentIndex(0)


def main() -> None:
    archive = max(Path("dist").glob("dbf_yolo-*.zip"), key=lambda path: path.stat().st_mtime)
    pyplugin_installer.instance().installFromZipFile(str(archive.resolve()))
    QgsSettings().sync()
    print("| What | Seconds |\n|---|---|")
    utils.unloadPlugin("dbf_yolo")
    print_median_duration(
        "Load the plugin", lambda: utils.loadPlugin("dbf_yolo") and utils.startPlugin("dbf_yolo")
    )
    print_median_duration("Open the dock", utils.plugins["dbf_yolo"].show_dock)
    dock = utils.plugins["dbf_yolo"].dock
    with tempfile.TemporaryDirectory() as directory:
        for size_px in IMAGE_SIZES_PX:
            images = time_detection(dock, Path(directory), size_px)
        for count in TARGET_COUNTS:
            time_result(dock, Path(directory), count, images)


def run_and_quit() -> None:
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
    try:
        main()
    except Exception:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


QTimer.singleShot(0, run_and_quit)
