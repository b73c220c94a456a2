"""Pairs the optical images of one directory with the SAR images of another."""

from contextlib import ExitStack
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
import shapely

from ..core.errors import DbfYoloError, InvalidSettingError
from ..core.sensors import MODALITIES
from ..geometry.boxes import compute_bounding_box
from ..geometry.crs import WGS84, Projection, unwrap_x
from ..raster.dates import read_acquisition_date
from .pair_list import PAIR_LIST_FILE, Pair, read_pairs
from .validity import ValiditySampler, open_any_band

IMAGE_SUFFIXES = (".tif", ".tiff", ".jp2", ".vrt", ".img", ".ntf", ".zip", ".dim", ".nc")
FOOTPRINT_SEGMENT_COUNT = 8
# A SAR image is a candidate if its valid overlap is at least this fraction of the largest overlap.
MIN_RELATIVE_OVERLAP = 0.9


@dataclass(frozen=True)
class Footprint:
    path: Path
    polygon_degrees: shapely.Geometry
    extent: tuple[float, ...]  # in the image's CRS
    acquisition_date: date | None


def pair_directories(
    optical_directory: Path | None, sar_directory: Path | None, output_directory: Path
) -> list[Pair]:
    """Pair images by overlap and then by date. Unreadable images come last, as failed pairs.

    A pair's extent is that of its optical image, because one SAR scene spans several.
    """
    if (
        sar_directory
        and sar_directory == optical_directory
        and (sar_directory / PAIR_LIST_FILE).is_file()
    ):
        return read_pairs(sar_directory)  # a fetched directory, which holds both sensors
    failed_pairs: list[Pair] = []
    footprints: dict[str, list[Footprint]] = {modality: [] for modality in MODALITIES}
    for modality, directory in zip(MODALITIES, (optical_directory, sar_directory), strict=True):
        for path in _list_images(directory, output_directory) if directory else ():
            try:
                footprints[modality].append(_read_footprint(path, modality))
            except DbfYoloError as error:
                optical, sar = (path, None) if modality == "optical" else (None, path)
                message = error.format_for_cli()
                failed_pairs.append(Pair(path.stem, optical, sar, error_message=message))
    if not optical_directory:
        return [Pair(sar.path.stem, None, sar.path) for sar in footprints["sar"]] + failed_pairs
    sar_index = shapely.STRtree([footprint.polygon_degrees for footprint in footprints["sar"]])
    sampler = ValiditySampler()
    pairs = [
        _build_pair(image, footprints["sar"], sar_index, sampler) for image in footprints["optical"]
    ]
    return pairs + failed_pairs


def _list_images(directory: Path, output_directory: Path) -> list[Path]:
    if not directory.is_dir():
        raise InvalidSettingError(
            f"{directory} is not a directory; specify the directory that contains the images."
        )
    images = sorted(
        path
        for path in directory.absolute().iterdir()
        if not path.name.startswith(".")
        and (path.is_dir() or path.suffix.lower() in IMAGE_SUFFIXES)
        and not (path.suffix == ".data" and path.with_suffix(".dim").exists())  # one SNAP product
        and path.resolve() != output_directory.resolve()
    )
    if not images:
        raise InvalidSettingError(
            f"{directory} holds no images; specify a directory of {' '.join(IMAGE_SUFFIXES)} files "
            "or of products."
        )
    return images


def _read_footprint(path: Path, modality: str) -> Footprint:
    with ExitStack() as resources:
        raster = open_any_band(path, modality, resources)
        georeference, acquisition_date = raster.georeference, read_acquisition_date(raster)
        ring = georeference.compute_footprint_ring(FOOTPRINT_SEGMENT_COUNT)
    ring_degrees = Projection(georeference.crs, WGS84).forward(ring)
    ring_degrees = unwrap_x(ring_degrees, georeference.center_degrees[0], 360)
    polygon = shapely.make_valid(shapely.Polygon(np.nan_to_num(ring_degrees, posinf=0, neginf=0)))
    return Footprint(path, polygon, tuple(compute_bounding_box(ring).tolist()), acquisition_date)


def _build_pair(
    optical: Footprint,
    sar_footprints: list[Footprint],
    sar_index: shapely.STRtree,
    sampler: ValiditySampler,
) -> Pair:
    polygon = optical.polygon_degrees
    # The shifted copies match SAR footprints across the antimeridian.
    copies = [shapely.affinity.translate(polygon, lon_offset) for lon_offset in (-360, 0, 360)]
    overlaps = {
        int(index): copies[copy_index].intersection(sar_index.geometries[index]).area / polygon.area
        for copy_index, index in sar_index.query(copies).T
    }
    if not any(overlaps.values()):
        return Pair(optical.path.stem, optical.path, None)
    # In order of preference, which decides between candidates.
    ranking = sorted(
        (_count_days_between(optical, sar_footprints[index]), -overlap, index)
        for index, overlap in overlaps.items()
        if overlap
    )
    fractions = [-negative_overlap for _, negative_overlap, _ in ranking]
    if len(ranking) > 1:
        valid_fractions: list[float] = []
        sar_paths = [sar_footprints[index].path for _, _, index in ranking]
        for fraction in sampler.measure_valid_fractions(optical.path, sar_paths):
            valid_fractions.append(fraction)
            if fraction == 1 and ranking[len(valid_fractions) - 1][0] < np.inf:
                break  # no later image covers more, or is nearer in date
        if any(valid_fractions):
            fractions = valid_fractions
    candidates = [
        (day_count, sar_footprints[index])
        for (day_count, _, index), fraction in zip(ranking, fractions, strict=False)
        if fraction >= MIN_RELATIVE_OVERLAP * max(fractions)
    ]
    day_count, best = candidates[0]
    if len(candidates) > 1 and day_count == np.inf:
        message = (
            f"{len(candidates)} SAR images cover {optical.path}, and acquisition dates are "
            "missing; list the pairs in a CSV file."
        )
        error = InvalidSettingError(message, cli_hint="pass it with --pairs")
        return Pair(optical.path.stem, optical.path, None, error_message=error.format_for_cli())
    return Pair(optical.path.stem, optical.path, best.path, optical.extent)


def _count_days_between(first: Footprint, second: Footprint) -> float:
    """Return infinity if either acquisition date is unknown."""
    if first.acquisition_date and second.acquisition_date:
        return abs((first.acquisition_date - second.acquisition_date).days)
    return np.inf
