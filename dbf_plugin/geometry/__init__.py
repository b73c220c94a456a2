"""Coordinate systems, the metric grid, tiles, boxes and detections. No I/O."""
