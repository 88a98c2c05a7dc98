"""Routers that ask a real host, such as Claude Code, in a scratch project."""
