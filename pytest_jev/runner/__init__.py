"""The way of a step through the core: ask, grade, compare, and record what is missing."""
