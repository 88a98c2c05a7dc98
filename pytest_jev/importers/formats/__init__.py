"""A file for each log format. `known.py` lists them."""
