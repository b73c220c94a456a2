"""Reads the CRS of a Zarr store from where xarray and GDAL write it, but GDAL does not read it."""

import json
from xml.etree import ElementTree  # nosec B405

import rasterio
from pyproj import CRS
from pyproj.exceptions import CRSError

from .uris import to_local_path


def read_zarr_crs(dataset: rasterio.DatasetReader) -> CRS | None:
    """Return None unless the store is local and states exactly one CRS."""
    store = to_local_path(dataset.name) if dataset.driver == "Zarr" else None
    if store is None:
        return None
    try:
        wkts: set[str | None] = set()
        for path in (*store.glob("*/.zattrs"), *store.glob("*/zarr.json")):
            document = json.loads(path.read_bytes())
            wkts.add(document.get("attributes", document).get("crs_wkt"))
        for path in store.glob("pam.aux.xml"):
            # Expat resolves no external entities, and limits the expansion of internal ones.
            tree = ElementTree.parse(path)  # nosec B314
            wkts.update(element.text for element in tree.iter("SRS"))
        wkts.discard(None)
        return CRS.from_user_input(wkts.pop()) if len(wkts) == 1 else None
    except (OSError, ValueError, CRSError, ElementTree.ParseError):
        return None
