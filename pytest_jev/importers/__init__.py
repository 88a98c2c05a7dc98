"""From logs, tables and servers to case files and catalogs."""
