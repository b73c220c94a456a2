import cv2
import numpy as np
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from dbf_plugin.backends.torch_resampling import resample_on_device
from dbf_plugin.geometry.grid import CELL_PX
from dbf_plugin.preprocessing.patch import NetworkInput, Patch

SHAPE = (64, 96)


def generate_smooth_image(band_count):
    coarse = np.random.default_rng(0).integers(30, 220, (20, 20, band_count), np.uint8)
    image = np.atleast_3d(cv2.resize(coarse, (80, 80), interpolation=cv2.INTER_CUBIC)).clip(1)
    image[30:40, 60:] = 0
    return image


def transform_points(points, zoom, angle, x, y):
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    return points @ rotation / zoom + (x, y)


@given(st.floats(0.7, 4), st.floats(-3.2, 3.2), *[st.floats(-10, 50)] * 2, st.sampled_from([1, 3]))
@example(2, 0, 4, 6.5, 3)  # on the grid, and inside the image
@example(2, 0, -3, 60, 3)  # on the grid, and partly outside
@example(2, 0, 0, 0, 1)
@example(100, 0, -0.01, 5, 3)  # very low resolution
def test_opencv_and_torch_resampling_match_cubic_warp(zoom, angle, x, y, band_count):
    image = generate_smooth_image(band_count)
    cell_centers = (np.indices((4, 5))[::-1].transpose(1, 2, 0) - 0.5) * CELL_PX
    patch = Patch(image, transform_points(cell_centers, zoom, angle, x, y))
    positions = transform_points(
        np.indices(SHAPE)[::-1].transpose(1, 2, 0) + 0.5, zoom, angle, x, y
    )
    positions = (positions - 0.5).astype(np.float32)
    expected = cv2.remap(image, positions, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    expected = np.atleast_3d(expected).astype(int)
    valid_mask = (
        cv2.remap(image, positions, None, cv2.INTER_NEAREST).reshape(*SHAPE, -1)[..., 0] > 0
    )
    interior_mask = cv2.erode(valid_mask.view(np.uint8), np.ones((17, 17)), borderValue=0) > 0
    network_input = NetworkInput(patch, None, SHAPE)

    for pixels in (
        network_input.to_pixels(),
        resample_on_device(torch.device("cpu"), network_input).numpy(),
    ):
        assert ((pixels[..., 0] > 0) != valid_mask).mean() < 0.03  # rounding of ties differs
        assert (
            np.abs(pixels[..., :3] - expected)[interior_mask].sum() <= 3 * 2 * interior_mask.sum()
        )
        assert not pixels[..., 3].any()
    assert np.array_equal(network_input.get_valid_masks()[0], network_input.to_pixels()[..., 0] > 0)


@given(st.floats(-100, 1100), st.floats(-100, 1100))
def test_points_follow_a_curved_mesh_across_a_whole_tile(x, y):
    def bend(points):
        return points / 2 + 1e-5 * points[..., ::-1] ** 2

    cell_centers = (np.indices((34, 34))[::-1].transpose(1, 2, 0) - 0.5) * CELL_PX
    patch, point = Patch(generate_smooth_image(1), bend(cell_centers)), np.array([[x, y]])
    np.testing.assert_allclose(patch.to_image(point), bend(point), atol=0.1)


@given(st.floats(0, 1e-3))
@example(1e-5)  # within the tolerance of an affine map
def test_pixels_follow_a_mesh_of_any_curvature(curvature):
    def bend(points):
        return 12 + points / 2 + curvature * points[..., ::-1] ** 2

    ramp = np.tile(np.arange(1, 241, 3, dtype=np.uint8), (80, 1))[..., None]
    cell_centers = (np.indices((4, 5))[::-1].transpose(1, 2, 0) - 0.5) * CELL_PX
    pixels = Patch(ramp, bend(cell_centers)).resample(1)[..., 0]
    columns = bend(np.indices(SHAPE)[::-1].transpose(1, 2, 0) + 0.5)[..., 0]
    np.testing.assert_allclose(pixels, 1 + 3 * (columns - 0.5), atol=2)
