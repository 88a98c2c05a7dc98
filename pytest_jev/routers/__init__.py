"""Routers: callables from a state and a catalog to a decision."""
