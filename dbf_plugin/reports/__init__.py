"""Self-contained HTML reports and their tables."""
