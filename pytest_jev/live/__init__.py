"""Experiments with the agent's own chat model."""
