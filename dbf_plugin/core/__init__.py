"""Jobs, results, formats and other definitions that QGIS imports. Standard library only."""
