from contextlib import ExitStack

import numpy as np
import rasterio
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Transformer
from support import DATA, Image, requires_real_data

from dbf_plugin import Job
from dbf_plugin.preprocessing.imagery import open_imagery
from dbf_plugin.raster.georeference import Georeference


@given(
    crs=st.sampled_from(["EPSG:3857", "EPSG:4326", "EPSG:6933"]),
    lon=st.floats(-179, 179),
    lat=st.floats(-65, 65),
    angle=st.floats(0, 360),
    flip=st.sampled_from([-1, 1]),
    pixel_m=st.floats(1.5, 9),
)
def test_resampling_preserves_map_position(tmp_path_factory, crs, lon, lat, angle, flip, pixel_m):
    # The noise keeps both levels from being recognized as constant fill.
    pixels = np.random.default_rng(0).integers(26, 34, (1, 160, 200), np.uint8)
    pixels[0, 48:72, 108:132] += 220
    center = Transformer.from_crs(4326, crs, always_xy=True).transform(lon, lat)
    size = pixel_m / 111_000 if crs == "EPSG:4326" else pixel_m
    transform = (
        Affine.translation(*center) @ Affine.rotation(angle) @ Affine.scale(size, flip * size)
    )
    image = Image(pixels, crs, transform @ Affine.translation(-120, -60))
    path = image.save(tmp_path_factory.getbasetemp() / "spot.tif")

    with ExitStack() as resources:
        imagery = open_imagery(Job(path), 5, resources, print)
        grid, bounds = imagery.layout.grid, imagery.layout.bounds
        # A local stretch would vary across the square, and move its centroid.
        resampled = imagery.optical.read_patch(bounds, single_stretch=True).resample(1)[..., 0]

    weights = np.maximum(resampled - (np.median(resampled[resampled > 0]) + resampled.max()) / 2, 0)
    rows, columns = np.indices(resampled.shape) + 0.5
    centroid = (
        np.average(columns, weights=weights) + bounds.left,
        np.average(rows, weights=weights) + bounds.top,
    )
    expected = Transformer.from_crs(4326, grid.crs, always_xy=True).transform(lon, lat)
    assert np.abs(grid.to_map(np.array(centroid)) - expected).max() < 2


@requires_real_data
def test_sentinel1_grd_transform_interpolates_all_control_points():
    with rasterio.open(DATA / "formats/sentinel1-grd-gcps-only.tiff") as dataset:
        control_points = np.array([(p.x, p.y, p.col, p.row) for p in dataset.gcps[0]])
        georeference = Georeference("grd", dataset)
        assert (
            np.abs(georeference.to_pixels(control_points[:, :2]) - control_points[:, 2:]).max()
            < 0.01
        )
        assert (np.abs(georeference.pixel_m - 200) < 15).all()
