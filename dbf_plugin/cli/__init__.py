"""The dbf-yolo command: one module per subcommand, which imports its libraries lazily."""
