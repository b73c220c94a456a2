from dataclasses import replace

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from dbf_plugin import detect
from dbf_plugin.backends.context_backend import open_screen_backend
from dbf_plugin.backends.onnx_backend import Int8Backend, build_int8_inputs
from dbf_plugin.core.model import open_model
from dbf_plugin.detection.screening import Screener, pack_cells
from dbf_plugin.geometry.grid import CELL_PX, FINEST_CELL_PX, Window
from dbf_plugin.geometry.tiles import MARGIN_PX, Tile
from dbf_plugin.preprocessing.patch import NetworkInput, Patch

TILE = Tile(Window(-64, 288, 960, 1312), Window(-32, 320, 928, 1280))
CELL_COUNT = 30


@given(st.lists(st.tuples(*[st.integers(0, CELL_COUNT - 1)] * 2, st.integers(1, 6)), max_size=12))
def test_every_marked_cell_is_in_exactly_one_core_with_its_margin(blocks):
    mask = np.zeros((CELL_COUNT, CELL_COUNT), bool)
    for row, column, size in blocks:
        mask[row : row + size, column : column + size] = 1
    core_counts = np.zeros(mask.shape, int)
    for window, core in pack_cells(mask, TILE):
        core_counts[TILE.core.get_slices(core, CELL_PX)] += 1
        assert np.subtract(window, core).tolist() == [-MARGIN_PX] * 2 + [MARGIN_PX] * 2
    assert core_counts.max() <= 1 and core_counts[mask > 0].all()


def test_distant_cells_get_small_windows_and_dense_cells_the_whole_tile():
    mask = np.zeros((CELL_COUNT, CELL_COUNT), bool)
    assert pack_cells(mask, TILE) == []
    mask[2:5, 2:5] = mask[20:23, 25:28] = 1
    assert [(core.width, core.height) for _, core in pack_cells(mask, TILE)] == [(96, 96)] * 2
    mask[::2] = 1
    assert pack_cells(mask, TILE) == [TILE]


def test_cut_avoids_a_marked_region():
    mask = np.zeros((CELL_COUNT, CELL_COUNT), bool)
    mask[2:8, 2:14] = mask[2:14, 2:8] = True
    assert len(pack_cells(mask, TILE)) == 1


def count_detector_pixels(job, monkeypatch):
    """Return the result, and the number of pixels that the detector ran on."""
    pixel_counts, build_inputs = [], Int8Backend.build_inputs

    def record_shape(backend, network_input):
        pixel_counts.append(np.prod(network_input.shape))
        return build_inputs(backend, network_input)

    with monkeypatch.context() as patch:
        patch.setattr(Int8Backend, "build_inputs", record_shape)
        return detect(job), sum(pixel_counts)


@pytest.mark.parametrize("omitted", [{}, {"sar": None}], ids=["both", "optical"])
def test_default_skips_ground_and_keeps_the_exhaustive_targets(pair, omitted, monkeypatch, request):
    (screened, screened_px), (exhaustive, exhaustive_px) = (
        count_detector_pixels(pair.build_job(device="cpu", exhaustive=flag, **omitted), monkeypatch)
        for flag in (False, True)
    )
    # The demo is one tile with targets all over it, which must not cost more than running it whole.
    assert screened_px <= (1 if "demo" in request.node.name else 0.8) * exhaustive_px
    assert screened.coverage_regions == exhaustive.coverage_regions
    expected, actual = (
        shapely.polygons([target.corners for target in result.targets])
        for result in (exhaustive, screened)
    )
    kept_indices = shapely.STRtree(actual).query(shapely.centroid(expected), "within")[0]
    assert len(np.unique(kept_indices)) >= 0.99 * len(expected)


@pytest.mark.parametrize("is_cloudy", [False, True])
def test_ground_that_only_sar_observes_is_never_skipped(is_cloudy):
    size = TILE.window.width
    patch = Patch.from_image(np.ones((size // 2, size // 2, 3), np.uint8), size, size)
    is_sar_only = np.zeros((size // FINEST_CELL_PX,) * 2, bool)
    is_sar_only[20:40, 40:60] = is_cloudy
    is_sar_only[80:84, 80:84] = True  # as small as a white roof
    screener = Screener(lambda **_: (np.zeros((1, 1, *is_sar_only.shape)),), 0.5)
    network_input = NetworkInput(patch, patch, (size, size))
    subtiles, _ = screener.select_subtiles(
        TILE, network_input, network_input.to_half_resolution(), is_sar_only
    )
    assert [core for _, core in subtiles] == [Window(256, 448, 416, 608)] * is_cloudy


@pytest.mark.parametrize("height", [256, CELL_PX])
def test_reused_features_give_the_same_output_as_the_image(scene, height):
    model, image = open_model(), scene.to_training_input()
    optical, sar = (
        Patch.from_image(pixels[192 - height // 4 : 192 + height // 4, 256:384], 256, height)
        for pixels in (image.optical, image.sar)
    )
    network_input = NetworkInput(optical, sar, (height, 256))
    _, *features = open_screen_backend(model, 1)(
        pixels=network_input.to_half_resolution()[None],
        **build_int8_inputs(network_input, ["optical"]),
    )
    backend = Int8Backend(model.int8_graph_path)
    reusing_input = replace(network_input, optical_features=tuple(features))
    assert backend.build_inputs(reusing_input)["optical"].shape == (1, 1, 1, 4)
    expected, actual = backend(network_input), backend(reusing_input)
    assert expected.scores.max() > 0.5
    for expected_values, actual_values in zip(expected, actual, strict=True):
        np.testing.assert_array_equal(actual_values, expected_values)
