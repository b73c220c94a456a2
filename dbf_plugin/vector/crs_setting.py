"""Parses a CRS that the user specified as text."""

from pyproj import CRS
from pyproj.exceptions import CRSError

from ..core.errors import InvalidSettingError


def parse_crs_setting(setting_name: str, value: str) -> CRS:
    try:
        return CRS(value)
    except CRSError as error:
        raise InvalidSettingError(
            f"{setting_name} {value!r} is unknown; specify a CRS such as EPSG:4326."
        ) from error
