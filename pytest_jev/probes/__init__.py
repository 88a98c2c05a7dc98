"""Harmless changes to a request, and drafts for tools that have no case."""
