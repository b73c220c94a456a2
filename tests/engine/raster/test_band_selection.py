"""The right bands are selected, or the input is rejected with the choices."""

import numpy as np
import pytest
from raster_support import (
    BLUE,
    GREEN,
    INFRARED,
    RED,
    RGB,
    SIZE_PX,
    VH,
    VV,
    assert_selected,
    build_texture,
    open_job,
    read_selected_planes,
    write_raster,
)

from dbf_plugin.core.errors import UnusableRasterError

ONES = np.ones_like(RED)
ANGLE = ONES * np.linspace(38, 38.3, SIZE_PX)
LOCAL_ANGLE = 38 + 6 * build_texture(5, 4)
LAYOVER = (build_texture(6, 4) > 1.5) * 1.0
COASTAL = BLUE + 30
OPTICAL_BANDS = {
    "numbered_from_blue": {"B01": BLUE, "B02": GREEN, "B03": RED, "B04": INFRARED},
    "sentinel2": {"B02": BLUE, "B03": GREEN, "B04": RED, "B08": INFRARED},
    "sentinel2_with_b1": {"B1": COASTAL, "B2": BLUE, "B3": GREEN, "B4": RED, "B8": INFRARED},
    "landsat7": {"LE07_B1": BLUE, "LE07_B2": GREEN, "LE07_B3": RED, "LE07_B4": RED + 9},
    "landsat8": {"LC08_B1": COASTAL, "LC08_B2": BLUE, "LC08_B3": GREEN, "LC08_B4": RED},
    "superdove": {
        "coastal_blue": COASTAL,
        "blue": BLUE,
        "green_i": GREEN + 9,
        "green": GREEN,
        "yellow": RED + 9,
        "red": RED,
        "rededge": INFRARED,
        "nir": INFRARED,
    },
    "long_names": {
        "Near Infra-Red": INFRARED,
        "Red edge": INFRARED,
        "Deep Blue": COASTAL,
        "Blue (490 nm)": BLUE,
        "Green (560 nm)": GREEN,
        "Red (665 nm)": RED,
    },
    "color_in_site_name": {
        "Red_River_B02": BLUE,
        "Red_River_B03": GREEN,
        "Red_River_B04": RED,
        "Red_River_B08": INFRARED,
    },
    "two_colors_in_name": {"Green_Bay_blue": BLUE, "Green_Bay_green": GREEN, "Green_Bay_red": RED},
    "quality_bands": {"red_qa": LAYOVER, "red": RED, "green": GREEN, "blue": BLUE},
}
AMBIGUOUS_OPTICAL_BANDS = {
    "visible_b1_to_b4": {"B1": COASTAL, "B2": BLUE, "B3": GREEN, "B4": RED},
    "five_numbered": {"B1": BLUE, "B2": GREEN, "B3": RED, "B4": RED + 9, "B5": INFRARED},
    "two_dates": {"red_2020": RED, "red_2021": RED, "green_2020": GREEN, "blue_2020": BLUE},
}
SAR_STACKS = {
    "data_mask": ([VH, ONES], None),
    "mask_first": ([LAYOVER, VH], None),
    "angle": ([VH, ANGLE], None),
    "local_angle": ([LOCAL_ANGLE / 10_000, VH], None),
    "dual_polarization": ([VV, VH], None),
    "dual_polarization_with_angle_and_mask": ([VV, VH, ANGLE, LAYOVER], None),
    "quadrature": ([VV, VV, VH], ["i_VH", "q_VH", "Intensity_VH"]),
    "named_ancillary": ([LAYOVER, VV, VH], ["layover_mask_VH", "coh_VH", "Gamma0_VH"]),
    "two_quantities": ([VH, 10 * np.log10(VH)], ["Sigma0_VH", "Sigma0_VH_db"]),
}


def write_stack(directory, bands):
    return write_raster(directory / "stack.tif", list(bands.values()), list(bands))


def write_band_files(directory, bands):
    for name, plane in bands.items():
        write_raster(directory / f"scene_{name}.tif", [plane])
    return directory


@pytest.mark.parametrize("write", [write_stack, write_band_files])
@pytest.mark.parametrize("case", OPTICAL_BANDS)
def test_optical_bands_are_identified(case, write, tmp_path):
    assert_selected(RGB, write(tmp_path, OPTICAL_BANDS[case]))


@pytest.mark.parametrize("write", [write_stack, write_band_files])
@pytest.mark.parametrize("case", AMBIGUOUS_OPTICAL_BANDS)
def test_ambiguous_optical_bands_are_listed(case, write, tmp_path):
    with pytest.raises(UnusableRasterError, match=r"choose the optical bands from 1 \(.*, 4 \("):
        read_selected_planes(write(tmp_path, AMBIGUOUS_OPTICAL_BANDS[case]))


def test_listed_band_numbers_resolve_the_ambiguity(tmp_path):
    directory = write_band_files(tmp_path, AMBIGUOUS_OPTICAL_BANDS["visible_b1_to_b4"])
    assert_selected(RGB, directory, optical_bands=(4, 3, 2))


@pytest.mark.parametrize("names", [("nir", "red", "green"), ("B8", "B4", "B3")])
def test_false_color_composite_is_rejected(names, tmp_path):
    with pytest.raises(UnusableRasterError, match="do not identify one red"):
        read_selected_planes(write_raster(tmp_path / "a.tif", [INFRARED, RED, GREEN], names))


def test_unnamed_mask_is_not_taken_for_infrared(tmp_path):
    planes = [BLUE, GREEN, RED]  # as RGBN or BGRN, the variances would reverse these
    assert_selected(planes, write_raster(tmp_path / "a.tif", [*planes, ONES]))


def test_band_files_with_a_data_mask(tmp_path):
    mask = ONES.copy()
    mask[:20] = 0
    for name, plane in zip(("B04", "B03", "B02"), RGB, strict=True):
        write_raster(tmp_path / f"scene_{name}_(Raw).tiff", [plane, mask])
    assert_selected(RGB * mask, tmp_path)


def test_both_sensors_in_one_stack(tmp_path):
    path = write_raster(tmp_path / "a.tif", [*RGB, VV, VH], ["B4", "B3", "B2", "VV", "VH"])
    assert_selected([*RGB, VH], path, path)


@pytest.mark.parametrize("case", SAR_STACKS)
def test_backscatter_band_is_identified(case, tmp_path):
    assert_selected([VH], None, write_raster(tmp_path / "a.tif", *SAR_STACKS[case]))


def test_polarizations_in_the_product_name_are_ignored(tmp_path):
    assert_selected([VH], None, write_band_files(tmp_path, {"VV+VH_VV": VV, "VV+VH_VH": VH}))


@pytest.mark.parametrize(
    ("planes", "names", "choices"),
    [
        ([VH, VV, VH], ["VH_20210604", "VV_20210604", "VH_20210616"], r"1 \(VH_20210604\), 3 \("),
        ([VH, VV], ["i_VH", "q_VH"], r"1 \(i_VH\), 2 \(q_VH\)"),
        ([VH, 10 * np.log10(VV)], None, "1, 2"),
    ],
)
def test_ambiguous_sar_bands_are_listed(planes, names, choices, tmp_path):
    with pytest.raises(UnusableRasterError, match=f"choose the SAR band from {choices}"):
        read_selected_planes(None, write_raster(tmp_path / "a.tif", planes, names))


def read_normalized(modality, path):
    with open_job(**{modality: path}) as (imagery, notes):
        patch = getattr(imagery, modality).read_patch(imagery.layout.bounds)
        return patch.resample(1).astype(float), notes


@pytest.mark.parametrize(
    ("values", "dtype", "scale", "offset", "scale_name"),
    [
        (10 * np.log10(VH), "u2", 0.001, -50, "decibels"),
        (10 * np.log10(VH), "u1", 0.2, -45, "decibels"),
        (VH, "u2", 1e-5, 0, "power"),
        (VH**0.5, "i2", 2e-5, 0.3, "amplitude"),
    ],
)
def test_sar_scale_tags_are_applied(values, dtype, scale, offset, scale_name, tmp_path):
    tags = {"scales": [scale], "offsets": [offset]}
    path = write_raster(
        tmp_path / "a.tif", [np.round((values - offset) / scale)], None, dtype, tags=tags
    )
    actual, notes = read_normalized("sar", path)
    expected, _ = read_normalized("sar", write_raster(tmp_path / "plain.tif", [VH]))
    assert notes[0].endswith(f"read as {scale_name}.")
    assert np.abs(actual - expected).mean() < 1


def test_optical_scale_tags_are_applied_per_band(tmp_path):
    tags = {"scales": [1, 0.5, 0.25], "offsets": [0, -500, 0]}
    path = write_raster(
        tmp_path / "a.tif", [RED, 2 * (GREEN + 500), 4 * BLUE], None, "u2", tags=tags
    )
    actual, _ = read_normalized("optical", path)
    expected, _ = read_normalized("optical", write_raster(tmp_path / "plain.tif", RGB))
    assert np.abs(actual - expected).max() <= 1
