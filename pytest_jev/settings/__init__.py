"""The settings, from jev-routing.toml or pyproject.toml."""
