"""Simulated targets, hard negatives and weather, rendered for both sensors at 5 m per pixel."""
