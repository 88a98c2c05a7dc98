"""From settings to parts, and from a suite to its results."""
