"""Finds Sentinel pairs in a STAC catalogue, and downloads the part that an area needs."""
