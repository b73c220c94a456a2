"""Vector I/O: tables, attributes, areas of interest and export."""
