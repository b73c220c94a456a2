"""Detections are invariant to the storage format of the imagery."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import rasterio.shutil
from affine import Affine
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp
from support import DATA, RecordingFeedback, compute_agreement_f1, requires_real_data

from dbf_plugin import Job, detect

LOSSLESS_JP2 = {"driver": "JP2OpenJPEG", "QUALITY": 100, "REVERSIBLE": True}
RESAMPLED_MIN_F1 = 0.9
# Both variants discard color that the network uses; the palette has 216 colors.
LOSSY_MIN_F1 = {"single_band": 0.95, "palette": 0.8}
# About 0.1 above the bundled model's threshold for tanks and bridges.
STABLE_SCORE = 0.55


def to_reflectance(image):
    return image.pixels.astype(np.uint16) * 12


def build_stack(image, order):
    red, green, blue = to_reflectance(image)
    return image.with_pixels(
        [{"r": red, "g": green, "b": blue, "-": 4000 - green}[band] for band in order]
    )


def save_band_files(image, directory, pattern, **options):
    band_names = ("B04", "B03", "B02")
    return [
        image.with_pixels(band[None]).save(directory / pattern.format(n), **options)
        for n, band in zip(band_names, to_reflectance(image), strict=True)
    ]


def save_safe_product(image, directory):
    granule = directory / "S2A_MSIL2A.SAFE/GRANULE/L2A_T11"
    save_band_files(image, granule, "IMG_DATA/R10m/T11SLT_20201104_{}_10m.jp2", **LOSSLESS_JP2)
    auxiliary_image = image.with_pixels(image.pixels[:, :32, :32])
    save_band_files(
        auxiliary_image, granule, "IMG_DATA/R20m/T11SLT_20201104_{}_20m.jp2", **LOSSLESS_JP2
    )
    save_band_files(auxiliary_image, granule, "QI_DATA/MSK_DETFOO_{}.jp2", **LOSSLESS_JP2)
    return directory / "S2A_MSIL2A.SAFE"


def save_with_alpha(image, directory):
    opaque = image.with_pixels([*image.pixels, np.full_like(image.pixels[0], 255)]).pad(48, 0)
    opaque.pixels[:3, opaque.pixels[3] == 0] = 255
    return opaque.save(directory / "a.tif", photometric="RGB", alpha="YES")


def save_with_mask(image, directory):
    path = image.pad(48, 200).save(directory / "a.tif")
    with rasterio.open(path, "r+") as raster:
        raster.write_mask(np.pad(np.ones(image.pixels.shape[1:], bool), 48))
    return path


def save_as_vrt(image, directory):
    rasterio.shutil.copy(image.save(directory / "a.tif"), directory / "a.vrt", "VRT")
    return directory / "a.vrt"


def flip_vertically(image):
    return image.with_pixels(image.pixels[:, ::-1]).with_transform(
        Affine(1, 0, 0, 0, -1, image.pixels.shape[1])
    )


def rotate_90_degrees(image):
    return image.with_pixels(np.rot90(image.pixels, axes=(1, 2))).with_transform(
        Affine(0, -1, image.pixels.shape[2], 1, 0, 0)
    )


def save_with_control_points(image, directory):
    _, height, width = image.pixels.shape
    lattice = [(r, c) for r in np.linspace(0, height, 6) for c in np.linspace(0, width, 6)]
    x, y = np.array([image.transform @ (column, row) for row, column in lattice]).T
    degrees = zip(*rasterio.warp.transform(image.crs, "EPSG:4326", x, y), strict=True)
    points = [
        GroundControlPoint(*pixel, *lon_lat)
        for pixel, lon_lat in zip(lattice, degrees, strict=True)
    ]
    return image.with_pixels(image.pixels, np.uint16).save(
        directory / "a.tiff", crs="EPSG:4326", transform=None, gcps=points
    )


def to_amplitude(image):
    return np.maximum(image.pixels, 0.5).astype(np.float32) / 400


def to_complex(image):
    return to_amplitude(image) * np.exp(
        1j * np.random.default_rng(0).uniform(0, 6.28, image.pixels.shape)
    )


def build_dual_polarization(image):
    return np.concatenate([to_amplitude(image)[:, ::-1] * 2.5, to_amplitude(image)])


def save_with_unequal_collars(image, directory):
    """The blue band's collar is wider than the others'."""
    padded = image.with_pixels(to_reflectance(image), np.int16).pad(48, -999)
    padded.pixels[:2, :48] = 1500
    return padded.save(directory / "a.tif", nodata=-999)


def save_with_gray_palette(image, directory):
    with rasterio.open(image.save(directory / "a.tif"), "r+") as raster:
        raster.write_colormap(1, {n: (n, n, n) for n in range(256)})
    return directory / "a.tif"


LOSSLESS_OPTICAL_WRITERS = {
    "white_tagged_as_nodata": lambda image, directory: image.pad(48, 255).save(
        directory / "a.tif", nodata=255
    ),
    "untagged_65535": lambda image, directory: (
        image.with_pixels(to_reflectance(image)).pad(48, 65535).save(directory / "a.tif")
    ),
    "unequal_collars": save_with_unequal_collars,
    "sequential_band_names": lambda image, directory: build_stack(image, "rgb-").save(
        directory / "a.tif", attributes={"descriptions": ["b1", "b2", "b3", "b4"]}
    ),
    "reflectance": lambda image, directory: image.with_pixels(to_reflectance(image)).save(
        directory / "a.tif"
    ),
    "offset_1000": lambda image, directory: image.with_pixels(to_reflectance(image) + 1000).save(
        directory / "a.tif"
    ),
    "float_with_nan": lambda image, directory: (
        image.with_pixels(to_reflectance(image) / 1e4, np.float32)
        .pad(48, np.nan)
        .save(directory / "a.tif")
    ),
    "nodata_tag": lambda image, directory: (
        image.with_pixels(to_reflectance(image), np.int16)
        .pad(48, -9999)
        .save(directory / "a.tif", nodata=-9999)
    ),
    "thin_zero_collar": lambda image, directory: image.pad(5, 0).save(directory / "a.tif"),
    "zero_collar": lambda image, directory: image.pad(48, 0).save(directory / "a.tif"),
    "alpha": save_with_alpha,
    "mask": save_with_mask,
    "marked_bgr": lambda image, directory: build_stack(image, "bgr").save(
        directory / "a.tif",
        attributes={"colorinterp": [ColorInterp.blue, ColorInterp.green, ColorInterp.red]},
    ),
    "named_bands": lambda image, directory: build_stack(image, "-bgr").save(
        directory / "a.tif", attributes={"descriptions": ["B8", "B2", "B3", "B4"]}
    ),
    "unnamed_bgrn": lambda image, directory: build_stack(image, "bgr-").save(directory / "a.tif"),
    "unnamed_rgbn": lambda image, directory: build_stack(image, "rgb-").save(directory / "a.tif"),
    "thirteen_bands": lambda image, directory: build_stack(image, "-bgr" + "-" * 9).save(
        directory / "a.tif"
    ),
    "file_per_band": lambda image, directory: save_band_files(image, directory, "scene_{}.tif")[
        ::-1
    ],
    "safe_directory": save_safe_product,
    "safe_zip": lambda image, directory: shutil.make_archive(
        directory / "product", "zip", directory, save_safe_product(image, directory).name
    ),
    "cog": lambda image, directory: image.save(directory / "a.tif", "COG"),
    "vrt": save_as_vrt,
    "south_up": lambda image, directory: flip_vertically(image).save(directory / "a.tif"),
    "rotated_90_degrees": lambda image, directory: rotate_90_degrees(image).save(
        directory / "a.tif"
    ),
    "special_characters_in_path": lambda image, directory: image.save(
        directory / "снимок 港 #1 (50%)!" / "it's é.tif"
    ),
}
LOSSLESS_SAR_WRITERS = {
    "gray_table": save_with_gray_palette,
    "untagged_9999": lambda image, directory: (
        image.with_pixels(to_amplitude(image) ** 2).pad(48, -9999).save(directory / "a.tif")
    ),
    "bright_tenths_of_decibels": lambda image, directory: image.with_pixels(
        200 * np.log10(to_amplitude(image) * 3), np.int16
    ).save(directory / "a.tif"),
    "ratio_first": lambda image, directory: image.with_pixels(build_dual_polarization(image)).save(
        directory / "a.tif", attributes={"descriptions": ["VV/VH", "VV"]}
    ),
    "integer_amplitude": lambda image, directory: image.with_pixels(to_reflectance(image)).save(
        directory / "a.tif"
    ),
    "float_amplitude": lambda image, directory: image.with_pixels(to_amplitude(image)).save(
        directory / "a.tif"
    ),
    "power": lambda image, directory: image.with_pixels(to_amplitude(image) ** 2).save(
        directory / "a.tif"
    ),
    "decibels": lambda image, directory: (
        image.with_pixels(20 * np.log10(to_amplitude(image)))
        .pad(48, -99)
        .save(directory / "a.tif", nodata=-99)
    ),
    "positive_decibels": lambda image, directory: image.with_pixels(
        20 * np.log10(to_amplitude(image) * 400)
    ).save(directory / "a.tif"),
    "hundredths_of_decibels": lambda image, directory: image.with_pixels(
        2000 * np.log10(to_amplitude(image)), np.int16
    ).save(directory / "a.tif"),
    "complex": lambda image, directory: image.with_pixels(to_complex(image), np.complex64).save(
        directory / "a.tif"
    ),
    "vv_then_vh": lambda image, directory: image.with_pixels(build_dual_polarization(image)).save(
        directory / "a.tif"
    ),
    "vh_then_vv": lambda image, directory: image.with_pixels(
        build_dual_polarization(image)[::-1]
    ).save(directory / "a.tif", attributes={"descriptions": ["VH", "VV"]}),
    "gray_as_rgb": lambda image, directory: image.with_pixels(image.pixels.repeat(3, 0)).save(
        directory / "a.tif"
    ),
    "control_points": save_with_control_points,
}


def save_with_palette(image, directory):
    levels = image.pixels.astype(int) * 6 // 256
    path = image.with_pixels([levels[0] * 36 + levels[1] * 6 + levels[2]], np.uint8).save(
        directory / "a.tif"
    )
    with rasterio.open(path, "r+") as raster:
        raster.write_colormap(
            1, {n: tuple(v * 42 + 21 for v in rgb) for n, rgb in enumerate(np.ndindex(6, 6, 6))}
        )
    return path


LOSSY_OPTICAL_WRITERS = {
    "degrees": lambda image, directory: image.reproject("EPSG:4326").save(directory / "a.tif"),
    "feet": lambda image, directory: image.reproject(
        f"+proj=laea +lat_0=31 +lon_0={-27 if image.crs.to_epsg() == 32626 else -118} +units=us-ft"
    ).save(directory / "a.tif"),
    "finer_mercator": lambda image, directory: image.reproject("EPSG:3857", 4).save(
        directory / "a.tif"
    ),
    "single_band": lambda image, directory: image.with_pixels(
        image.pixels.mean(0)[None], np.uint8
    ).save(directory / "a.tif"),
    "palette": save_with_palette,
}


def assert_agreement(pair, min_f1, **changes):
    f1 = compute_agreement_f1(detect(pair.build_job(**changes)).targets, pair.result.targets)
    print(f"F1 {f1:.3f}")
    assert f1 >= min_f1


@pytest.mark.parametrize("variant", LOSSLESS_OPTICAL_WRITERS)
def test_lossless_optical_variant_preserves_detections(pair, variant, tmp_path):
    assert_agreement(pair, 0.95, optical=LOSSLESS_OPTICAL_WRITERS[variant](pair.optical, tmp_path))


@pytest.mark.parametrize("variant", LOSSLESS_SAR_WRITERS)
def test_lossless_sar_variant_preserves_detections(pair, variant, tmp_path):
    assert_agreement(pair, 0.95, sar=LOSSLESS_SAR_WRITERS[variant](pair.sar, tmp_path))


@pytest.mark.parametrize("variant", LOSSY_OPTICAL_WRITERS)
def test_lossy_optical_variant_preserves_detections(pair, variant, tmp_path, request):
    if request.node.callspec.id == "long_beach-palette":
        reason = "at six levels per band the model misses many tanks: F1 is 0.796"
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    optical = LOSSY_OPTICAL_WRITERS[variant](pair.optical, tmp_path)
    assert_agreement(pair, LOSSY_MIN_F1.get(variant, RESAMPLED_MIN_F1), optical=optical)


@requires_real_data
@pytest.mark.parametrize("collar_px", [60, 96, 160, 250, 333, 400])
def test_shifted_tile_seams_change_only_marginal_detections(
    long_beach, collar_px, tmp_path, request
):
    """A collar shifts the tile grid, which perturbs scores and flips those near the threshold.

    Those flips limit F1 to between 0.98 and 0.99, so F1 alone cannot expose a target lost at a
    seam. Every detection with a score of at least `STABLE_SCORE` must therefore be matched.
    """
    optical = long_beach.optical.pad(collar_px, 0).save(tmp_path / "padded.tif")
    actual = detect(long_beach.build_job(optical=optical)).targets
    expected = long_beach.result.targets

    f1 = compute_agreement_f1(actual, expected)
    print(f"F1 {f1:.3f}")
    assert f1 >= 0.97
    if collar_px == 333:
        reason = "in a smaller window, one tank beside the collar scores 0.44 instead of 0.57"
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    for targets, candidates in ((actual, expected), (expected, actual)):
        stable_targets = [target for target in targets if target.score >= STABLE_SCORE]
        assert stable_targets
        assert [t for t in stable_targets if not compute_agreement_f1([t], candidates)] == []


@pytest.mark.parametrize(
    ("variant", "scale"),
    [
        ("float_amplitude", "amplitude"),
        ("power", "power"),
        ("decibels", "decibels"),
        ("positive_decibels", "decibels"),
    ],
)
def test_sar_scale_is_reported_and_overridable(pair, variant, scale, tmp_path):
    extent = (
        pair.sar.transform.c,
        pair.sar.transform.f - 100,
        pair.sar.transform.c + 100,
        pair.sar.transform.f,
    )
    job = Job(sar=LOSSLESS_SAR_WRITERS[variant](pair.sar, tmp_path), extent=extent)
    detect(job, feedback := RecordingFeedback())
    assert f"read as {scale}" in feedback.text
    detect(replace(job, sar_scale="power"), feedback := RecordingFeedback())
    assert "read as power" in feedback.text


def test_explicit_bands_override_automatic_selection(demo, tmp_path):
    assert_agreement(
        demo,
        1,
        optical=build_stack(demo.optical, "--g-rb").save(tmp_path / "a.tif"),
        optical_bands=(5, 3, 6),
    )


@requires_real_data
@pytest.mark.parametrize(
    ("optical", "sar", "expected"),
    [
        (
            "degrees-pair/sentinel2-13-bands.tif",
            "degrees-pair/sentinel1-vv-vh-db.tif",
            ["B4, B3, B2", "VH", "decibels"],
        ),
        ("sentinel2-single-bands", None, ["casablanca_B04, casablanca_B03, casablanca_B02"]),
        (None, "sentinel1-db-nodata-99.tif", ["20 m, read as decibels"]),
    ],
)
def test_real_products_are_recognized(optical, sar, expected):
    detect(
        Job(*(name and DATA / "formats" / name for name in (optical, sar))),
        feedback := RecordingFeedback(),
    )
    assert all(phrase in feedback.text for phrase in expected), feedback.text


def test_high_resolution_raster_is_read_from_overviews(demo, tmp_path):
    """The full-resolution level is constant, so all detections come from the overviews."""
    upsampled = demo.optical.with_pixels(
        demo.optical.pixels.repeat(8, 1).repeat(8, 2)
    ).with_transform(Affine.scale(1 / 8))
    with rasterio.open(upsampled.save(tmp_path / "a.tif", tiled=True), "r+") as raster:
        raster.build_overviews([2, 4, 8], rasterio.enums.Resampling.average)
        raster.write(np.full_like(upsampled.pixels, 99))
    assert detect(Job(tmp_path / "a.tif")).counts["oil_tank"] >= 14


def test_extent_of_global_raster_preserves_detections(demo, tmp_path):
    mercator = demo.optical.reproject("EPSG:3857")
    _, height, width = mercator.pixels.shape
    margin = 2_000_000
    world = mercator.transform @ Affine.translation(-margin, -margin)
    source = mercator.save(tmp_path / "a.tif")
    bands = "".join(
        f'<VRTRasterBand dataType="Byte"><SimpleSource><SourceFilename>{source}</SourceFilename>'
        f"<SourceBand>{band}</SourceBand>"
        f'<SrcRect xOff="0" yOff="0" xSize="{width}" ySize="{height}"/>'
        f'<DstRect xOff="{margin}" yOff="{margin}" xSize="{width}" ySize="{height}"/>'
        "</SimpleSource></VRTRasterBand>"
        for band in (1, 2, 3)
    )
    (tmp_path / "world.vrt").write_text(
        f'<VRTDataset rasterXSize="{3 * margin}" rasterYSize="{3 * margin}"><SRS>EPSG:3857</SRS>'
        f"<GeoTransform>{str(world.to_gdal())[1:-1]}</GeoTransform>{bands}</VRTDataset>"
    )
    extent = rasterio.transform.array_bounds(height, width, mercator.transform)
    assert_agreement(demo, 0.9, optical=tmp_path / "world.vrt", extent=extent)
