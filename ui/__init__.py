"""All code that imports QGIS or Qt."""
