"""HTTP access to a STAC catalogue: retries, timeouts and Planetary Computer's signed URLs."""

import logging
import threading
from datetime import UTC, datetime, timedelta
from http import HTTPStatus
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from ..core.errors import DbfYoloError
from ..core.redaction import redact_secrets

TIMEOUT_SECONDS = (15, 60)  # to connect, and between bytes
RETRY_POLICY = Retry(
    total=5,
    connect=2,
    backoff_factor=0.5,
    status_forcelist=(429, 500, 502, 503, 504),
    allowed_methods=None,  # a search is a POST, and is idempotent
    raise_on_status=False,
    retry_after_max=300,
)
STAC_API_PATH = "/api/stac/v1"
SIGNING_API_PATH = "/api/sas/v1/token"
TOKEN_RENEWAL_MARGIN = timedelta(minutes=5)
REFUSAL_STATUSES = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
# These loggers quote whole URLs.
URL_LOGGER_NAMES = (
    "rasterio._base",
    "rasterio._env",
    "rasterio._err",
    "rasterio._io",
    "urllib3.connectionpool",
    "urllib3.util.retry",
)


class CatalogError(DbfYoloError):
    """A catalogue or its storage cannot be reached, or returns an invalid response."""


class AccessDeniedError(CatalogError):
    """A catalogue or its storage refuses anonymous access."""


def create_session() -> requests.Session:
    """The session honours Retry-After, and the proxy variables of the environment."""
    session = requests.Session()
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(max_retries=RETRY_POLICY))
    return session


def redact_log_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = redact_secrets(record.getMessage()), None
    return True


class UrlSigner:
    """Appends access tokens to asset URLs. Thread-safe; tokens are held only in memory.

    A catalogue under STAC_API_PATH is asked for tokens at SIGNING_API_PATH on the same host, as
    Planetary Computer requires. The assets of any other catalogue are left unsigned.
    """

    def __init__(self, catalog_or_item_url: str) -> None:
        prefix, separator, _ = catalog_or_item_url.partition(STAC_API_PATH)
        has_token_api = separator and prefix.startswith(("http://", "https://"))
        self._token_api_url = prefix + SIGNING_API_PATH if has_token_api else None
        self._tokens: dict[str, tuple[str, datetime]] = {}
        self._lock = threading.Lock()
        for logger_name in URL_LOGGER_NAMES:
            logging.getLogger(logger_name).addFilter(redact_log_record)

    def sign_url(self, href: str, collection: str | None) -> str:
        url = urlsplit(href)
        if not (self._token_api_url and collection) or url.query or not url.netloc:
            return href
        with self._lock:
            cached = self._tokens.get(collection)
            if not cached or cached[1] - datetime.now(UTC) < TOKEN_RENEWAL_MARGIN:
                cached = self._tokens[collection] = self._request_token(collection)
        return f"{href}?{cached[0]}" if cached[0] else href

    def invalidate_token(self, signed_url: str) -> None:
        """Discard the token of `signed_url`, so that the next `sign_url` requests a new one."""
        token = urlsplit(signed_url).query
        with self._lock:
            self._tokens = {key: value for key, value in self._tokens.items() if value[0] != token}

    def _request_token(self, collection: str) -> tuple[str, datetime]:
        url = f"{self._token_api_url}/{collection}"
        try:
            with create_session() as session:
                response = session.get(url, timeout=TIMEOUT_SECONDS)
            if response.status_code == HTTPStatus.NOT_FOUND:  # the host has no token service
                return "", datetime.max.replace(tzinfo=UTC)
            if response.status_code in REFUSAL_STATUSES:
                raise AccessDeniedError(
                    f"{url} refused access to {collection} (HTTP {response.status_code}); use a "
                    "catalogue that allows anonymous downloads."
                )
            response.raise_for_status()
            document = response.json()
            return document["token"], datetime.fromisoformat(document["msft:expiry"])
        except (requests.RequestException, KeyError, TypeError, ValueError) as error:
            raise CatalogError(
                f"{url} returned no access token ({type(error).__name__}); check the network "
                "connection and the proxy settings, and try again."
            ) from error
