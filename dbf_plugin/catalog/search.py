"""Finds the items of an area and a date range, in a STAC API or a static catalogue."""

from collections.abc import Iterator
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit
from urllib.request import url2pathname

from pystac import Link
from pystac_client import ItemSearch
from pystac_client.exceptions import APIError
from pystac_client.stac_api_io import StacApiIO
from requests.exceptions import ChunkedEncodingError

from ..core.fetch_job import DateRange
from ..raster.stac_access import RETRY_POLICY, TIMEOUT_SECONDS, CatalogError
from ..raster.stac_item import StacItem, parse_stac_item
from .area import Area

Document = dict[str, Any]

# In order of preference within each sensor.
SENTINEL_COLLECTIONS = ("sentinel-2-c1-l2a", "sentinel-2-l2a", "sentinel-1-rtc", "sentinel-1-grd")
HTTP_SCHEMES = ("http", "https")
PAGE_SIZE = 100
MAX_PAGE_COUNT = 100
MAX_STATIC_DOCUMENT_COUNT = 10_000
TRUNCATED_RESPONSE_RETRY_COUNT = 3


class CatalogReader(StacApiIO):
    """Unlike its base class, it retries a truncated response and pages past an empty page."""

    def request(self, *arguments: Any, **options: Any) -> str:
        for _ in range(TRUNCATED_RESPONSE_RETRY_COUNT):
            try:
                return super().request(*arguments, **options)
            except APIError as error:
                if not isinstance(error.__context__, ChunkedEncodingError):
                    raise
        return super().request(*arguments, **options)

    def get_pages(
        self, url: str, method: str | None = None, parameters: Document | None = None
    ) -> Iterator[Document]:
        page = self.read_json(url, method=method, parameters=parameters)
        for _ in range(MAX_PAGE_COUNT):
            if page["features"]:
                yield page
            if not (next_links := _get_links(page, "next")):
                return
            page = self.read_json(Link.from_dict(next_links[0]), parameters=parameters)
        raise CatalogError(
            f"{url} returned more than {MAX_PAGE_COUNT} pages; shorten the date range."
        )


def search_items(catalog: str, area: Area, date_range: DateRange) -> list[StacItem]:
    """Return the items whose footprint intersects `area`."""
    url = catalog if "://" in catalog else Path(catalog).resolve().as_uri()
    reader = CatalogReader(timeout=TIMEOUT_SECONDS, max_retries=RETRY_POLICY)
    try:
        with reader.session:
            root = reader.read_json(to_path_or_url(url))
            items = (
                _search_api(reader, url, root, area, date_range)
                if _get_links(root, "search")
                else _walk_static_catalog(reader, url, root)
            )
            return [
                item
                for item in {(item.collection, item.id): item for item in items}.values()
                if date_range.first <= item.acquisition_time.date() <= date_range.last
                and area.intersect_footprint(item).area
            ]
    except APIError as error:
        status = getattr(error, "status_code", None)
        cause = f"HTTP {status}" if status else type(error.__context__).__name__
        remedy = (
            "the service is overloaded or down, so try again later, or use another catalogue"
            if status in RETRY_POLICY.status_forcelist
            else "check its URL, the network connection and the proxy settings, and try again"
        )
        raise CatalogError(
            f"The catalogue {catalog} could not be searched ({cause}); {remedy}."
        ) from None  # the cause may quote credentials
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise CatalogError(
            f"{catalog} did not return STAC JSON; specify the root URL of a STAC API or a "
            "catalog.json file."
        ) from error


def to_path_or_url(url: str) -> str:
    parts = urlsplit(url)
    return url2pathname(parts.path) if parts.scheme == "file" else url


def _get_links(document: Document, *relations: str) -> list[Document]:
    return [link for link in document.get("links", ()) if link["rel"] in relations]


def _search_api(
    reader: CatalogReader, url: str, root: Document, area: Area, date_range: DateRange
) -> Iterator[StacItem]:
    links = _get_links(root, "search")
    link = next((link for link in links if link.get("method") == "POST"), links[0])
    search_url = urljoin(url, link["href"])
    # Some servers reject a search that names an unknown collection.
    collections = [
        name
        for name in SENTINEL_COLLECTIONS
        if _has_document(reader, urljoin(search_url, f"collections/{name}"))
    ]
    for box in area.get_search_boxes():
        search = ItemSearch(
            search_url,
            method=link.get("method", "GET"),
            stac_io=reader,
            collections=collections or None,
            bbox=list(box),
            datetime=f"{date_range.first}/{date_range.last}",
            limit=PAGE_SIZE,
        )
        for document in search.items_as_dicts():
            self_href = next((link["href"] for link in _get_links(document, "self")), "")
            item_url = urljoin(search_url, self_href)
            is_remote = urlsplit(item_url).scheme in HTTP_SCHEMES
            yield parse_stac_item(document, item_url if is_remote else search_url)


def _has_document(reader: CatalogReader, url: str) -> bool:
    try:
        reader.request(url)
    except APIError as error:
        if getattr(error, "status_code", None) != HTTPStatus.NOT_FOUND:
            raise
        return False
    return True


def _walk_static_catalog(reader: CatalogReader, url: str, root: Document) -> Iterator[StacItem]:
    if "stac_version" not in root:
        raise ValueError("stac_version is missing")
    pending_urls, visited_urls = [url], {url}
    for document_url in pending_urls:  # the loop appends to it
        document = root if document_url == url else reader.read_json(to_path_or_url(document_url))
        if document.get("type") == "Feature":
            yield parse_stac_item(document, document_url)
        for link in _get_links(document, "child", "item"):
            link_url = urljoin(document_url, link["href"])
            is_allowed = url.startswith("file:") or urlsplit(link_url).scheme in HTTP_SCHEMES
            if is_allowed and link_url not in visited_urls:
                visited_urls.add(link_url)
                pending_urls.append(link_url)
        if len(pending_urls) > MAX_STATIC_DOCUMENT_COUNT:
            raise CatalogError(
                f"{url} links to more than {MAX_STATIC_DOCUMENT_COUNT} documents; specify one of "
                "its child catalogues, or a STAC API."
            )
