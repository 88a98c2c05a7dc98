"""Proposes a better catalog from the tune half, and confirms it on validation."""
