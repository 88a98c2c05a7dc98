"""Replaying and recording answers."""
