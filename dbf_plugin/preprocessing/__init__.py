"""Converts rasters to normalized, co-registered network input."""
