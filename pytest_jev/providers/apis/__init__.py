"""A file for each model API."""
