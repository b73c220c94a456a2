"""Start the plugin and show its dock. `make run` executes this inside QGIS."""

from qgis import utils

if "dbf_yolo" not in utils.plugins:
    utils.loadPlugin("dbf_yolo")
    utils.startPlugin("dbf_yolo")
utils.plugins["dbf_yolo"].show_dock()
