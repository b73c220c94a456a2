"""Interprets raster URIs: paths, URLs, GDAL's virtual paths and QGIS's layer sources."""

import os
import re
from pathlib import Path, PureWindowsPath
from urllib.parse import quote, unquote, unquote_to_bytes

from ..core.redaction import redact_secrets

OPTION_SEPARATOR = "|option:"
# GDAL percent-decodes this prefix's argument, so it can name a file that is not valid UTF-8.
ENCODED_PATH_PREFIX = "/vsicached?file="
REMOTE_PATTERN = re.compile(
    r"^(https?|ftp|s3|gs|az)://|/vsi(curl|s3|gs|az|adls|oss|swift)(_streaming)?[/?]", re.IGNORECASE
)
HTTP_PATTERN = re.compile(r"https?://", re.IGNORECASE)
ARCHIVE_PATTERN = re.compile(r"/vsi(?:zip|tar|gzip)/\{?(.+?\.(?:zip|tar|tgz|gz))(?![^/}])", re.I)
SUBDATASET_PATTERN = re.compile(r'\w+:"([^"]+)"')
USER_INFO_PATTERN = re.compile(r"(?<=://)[^/@]+@")
# The credentials and expiry times of Azure, AWS, Google Cloud and CloudFront, and generic names.
TOKEN_PARAMETER_PATTERN = re.compile(
    r"(s[epvrti]|sig|sip|spr|sdd|sk\w+|x-(amz|goog)-.*|\w*access_?(key)?id|key-pair-id|policy"
    r"|expires|.*(token|signature|secret|password)|(api|subscription)[-_]?key|auth|jwt)=",
    re.IGNORECASE,
)


def is_remote(uri: str) -> bool:
    return bool(REMOTE_PATTERN.search(uri))


def split_open_options(uri: str) -> tuple[str, dict[str, str]]:
    """Split QGIS's PATH|option:NAME=VALUE into the path and GDAL's open options."""
    path, *options = uri.split(OPTION_SEPARATOR)
    return path, {name.upper(): value for name, _, value in (o.partition("=") for o in options)}


def to_gdal_path(path: str) -> str:
    if HTTP_PATTERN.match(path):
        return f"/vsicurl/{path}"
    if path != to_printable(path):
        return ENCODED_PATH_PREFIX + quote(os.fsencode(path))
    return path


def to_local_path(uri: str) -> Path | None:
    """Return the file or directory that stores `uri`, or None if it is remote."""
    path, _ = split_open_options(uri)
    if is_remote(path):
        return None
    if match := SUBDATASET_PATTERN.match(path):
        path = match[1]
    if path.startswith(ENCODED_PATH_PREFIX):
        path = os.fsdecode(unquote_to_bytes(path.removeprefix(ENCODED_PATH_PREFIX)))
    return Path(match[1] if (match := ARCHIVE_PATTERN.match(path)) else path)


def to_printable(text: str) -> str:
    """Replace the bytes of a file name that are not valid UTF-8 with U+FFFD."""
    return text.encode("utf-8", "surrogateescape").decode("utf-8", "replace")


def format_uri(uri: str) -> str:
    """Return `uri` without credentials or open options, for messages."""
    path, _ = split_open_options(uri)
    if path.startswith("/vsicurl?") and (match := re.search(r"[?&]url=([^&]+)", path)):
        path = unquote(match[1])
    return to_printable(redact_secrets(path.partition("?")[0] if is_remote(path) else path))


def get_file_name(uri: str) -> str:
    return PureWindowsPath(format_uri(uri)).name


def get_stem(uri: str) -> str:
    return PureWindowsPath(get_file_name(uri)).stem


def get_suffix(uri: str) -> str:
    return PureWindowsPath(get_file_name(uri)).suffix.lower()


def strip_tokens(uri: str) -> str:
    """Remove credentials, but keep the query parameters that may select the image."""
    if not is_remote(uri):
        return uri
    uri = unquote(uri) if uri.startswith("/vsicurl?") else uri
    prefix, separator, query = USER_INFO_PATTERN.sub("", uri).rpartition("?")
    if not separator:
        return query
    parameters = [item for item in query.split("&") if not TOKEN_PARAMETER_PATTERN.match(item)]
    return f"{prefix}?{'&'.join(parameters)}".removesuffix("?")
