"""The metadata of a result: coverage, sources, SAR weights and previews."""

from types import SimpleNamespace

import numpy as np
import pytest
import rasterio
import shapely
from support import RecordingFeedback, compute_agreement_f1

from dbf_plugin import Feedback, Job, detect
from dbf_plugin.detection import previews
from dbf_plugin.detection.plan import plan_detection
from dbf_plugin.detection.tile_detector import TileResult
from dbf_plugin.geometry.detections import Detections
from dbf_plugin.vector.table import read_table


def test_coverage_reports_area_by_sensors(demo, tmp_path):
    west = demo.sar.with_pixels(demo.sar.pixels[..., :200]).save(tmp_path / "west.tif")
    detect(demo.build_job(sar=west, coverage=tmp_path / "coverage.shp"))
    table = read_table(tmp_path / "coverage.shp")
    sensors = table.get_column("sensors")
    areas = {name: shapely.area(table.geometries[sensors == name]).sum() / 100 for name in sensors}
    height, width = demo.optical.pixels.shape[1:]
    assert areas == pytest.approx(
        {"both": 200 * height, "optical": (width - 200) * height}, rel=0.03
    )


@pytest.mark.parametrize(
    ("name", "tags", "date"),
    [
        ("a.tif", {"ACQUISITION_START_TIME": "2024-03-09T05:10:00"}, "2024-03-09"),
        ("S2B_MSIL2A_20230704T101559_N0509_20230705T000000.tif", {}, "2023-07-04"),
        ("saved.tif", {"TIFFTAG_DATETIME": "2022:01:01 10:00:00"}, None),
    ],
)
def test_targets_record_source_name_and_acquisition_date(demo, tmp_path, name, tags, date):
    with rasterio.open(demo.optical.save(tmp_path / name), "r+") as raster:
        raster.update_tags(**tags)
    detect(Job(tmp_path / name, output=tmp_path / "out.gpkg"))
    table = read_table(tmp_path / "out.gpkg")
    assert set(table.get_column("opt_layer")) == {name.removesuffix(".tif")}
    assert set(table.get_column("opt_date")) == {date}


def test_sar_share_is_zero_or_one_with_single_sensor(demo):
    assert {t.sar_share for t in detect(demo.build_job(sar=None)).targets} == {0}
    assert {t.sar_share for t in detect(demo.build_job(optical=None)).targets} == {1}


def test_sar_share_rises_only_under_simulated_cloud(pair, tmp_path, request):
    if request.node.callspec.id == "demo":
        reason = "on this scene the model detects nothing under the noisy cloud, even at 0.1"
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    pixels = pair.optical.pixels.copy()
    edge_column = int(0.55 * pixels.shape[2])
    pixels[..., edge_column:] = np.random.default_rng(0).integers(
        244, 252, pixels[0, :, edge_column:].shape
    )
    result = detect(
        pair.build_job(
            optical=pair.optical.with_pixels(pixels).save(tmp_path / "cloud.tif"), confidence=0.1
        )
    )
    edge_x = (pair.optical.transform @ (edge_column, 0))[0]
    clear_weights = [t.sar_share for t in result.targets if np.max(t.corners, 0)[0] < edge_x - 200]
    cloudy_weights = [t.sar_share for t in result.targets if np.min(t.corners, 0)[0] > edge_x + 200]
    assert np.median(clear_weights) < 0.45 and np.median(cloudy_weights) > 0.7


class PreviewFeedback(RecordingFeedback):
    wants_previews = True

    def __init__(self, max_preview_count=None):
        super().__init__()
        self.previews, self.max_preview_count = [], max_preview_count

    def preview(self, partial_result):
        self.previews.append(partial_result.targets)
        if len(self.previews) == self.max_preview_count:
            raise KeyboardInterrupt


def test_previews_sum_to_result_after_resume(demo, tmp_path, monkeypatch):
    # With throttling, the number of previews depends on how long each tile takes.
    monkeypatch.setattr(previews, "MAX_INTERVAL_S", 0)
    path = demo.optical.with_pixels(np.tile(demo.optical.pixels, 3)).save(tmp_path / "large.tif")
    job = Job(path, output=tmp_path / "out.gpkg")
    with pytest.raises(KeyboardInterrupt):
        detect(job, PreviewFeedback(max_preview_count=1))
    result = detect(job, feedback := PreviewFeedback())
    assert "Resuming" in feedback.text and len(feedback.previews) == 3
    previewed_targets = [target for preview in feedback.previews for target in preview]
    assert compute_agreement_f1(previewed_targets, result.targets) > 0.97
    assert "in 3 tiles" in plan_detection(job, Feedback()).summary


def test_preview_throttle_buffers_tiles_until_interval_elapses(monkeypatch):
    times_s = iter([0, 4, 4.5, 5, 5.1])
    monkeypatch.setattr(previews, "time", SimpleNamespace(monotonic=times_s.__next__))
    tile_counts = []
    throttle = previews.PreviewThrottle(lambda _, coverages: tile_counts.append(len(coverages)))
    for _ in range(4):
        throttle.add_tile(TileResult(Detections.create_empty(), np.empty(3)))
    assert tile_counts == [1, 2]
    throttle.flush()
    assert tile_counts == [1, 2, 1]
