"""The [tool.jev-routing] table."""
