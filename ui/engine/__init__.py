"""Locates the engine's interpreter and runs its tasks outside the GUI thread."""
