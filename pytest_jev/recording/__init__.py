"""Cassettes, and what it takes to fill them safely."""
