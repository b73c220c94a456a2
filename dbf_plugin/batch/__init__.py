"""Batch detection on many image pairs, locally or on a Dask cluster."""
