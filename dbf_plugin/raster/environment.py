"""The GDAL configuration that every raster read runs under."""

import logging
import os

import rasterio

from ..core.redaction import redact_secrets

# GDAL's block cache would otherwise grow to 5% of the machine's memory.
BLOCK_CACHE_BYTES = 160 * 2**20
# An environment variable of the same name takes precedence.
ACCESS_OPTIONS = {
    # Sidecar files are probed by name; listing a bucket is slow, and often forbidden.
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",
    "GDAL_HTTP_CONNECTTIMEOUT": "15",
    "GDAL_HTTP_LOW_SPEED_LIMIT": "1",
    "GDAL_HTTP_LOW_SPEED_TIME": "60",
    # GDAL retries 429, 500 and 502 to 504, and doubles the delay each time.
    "GDAL_HTTP_MAX_RETRY": "6",
    "GDAL_HTTP_RETRY_DELAY": "0.5",
}


def _redact_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = redact_secrets(record.getMessage()), None
    return True


# These loggers relay GDAL's warnings, which quote the whole URL of a retried request.
for logger_name in ("rasterio._env", "rasterio._err"):
    logging.getLogger(logger_name).addFilter(_redact_record)


def get_access_options() -> dict[str, str]:
    return {name: os.environ.get(name, value) for name, value in ACCESS_OPTIONS.items()}


def create_gdal_environment() -> rasterio.Env:
    """Entered on the main thread, the configuration applies to every thread."""
    return rasterio.Env(
        GDAL_CACHEMAX=BLOCK_CACHE_BYTES, GDAL_ERROR_ON_LIBJPEG_WARNING=True, **get_access_options()
    )
