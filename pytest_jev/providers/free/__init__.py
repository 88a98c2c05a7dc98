"""Routers that run in process and cost nothing."""
