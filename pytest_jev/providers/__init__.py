"""Routers, the APIs that they speak, and HTTP."""
