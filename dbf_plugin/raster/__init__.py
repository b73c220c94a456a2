"""Raster I/O: sources, products, bands, nodata and georeferencing."""
