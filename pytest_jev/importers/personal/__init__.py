"""Finds personal data in logs, and replaces it with stand-ins."""
