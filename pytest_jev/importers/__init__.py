"""From logs and tables to case files."""
