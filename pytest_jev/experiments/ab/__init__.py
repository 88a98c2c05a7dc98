"""The same tasks, live, with the router on and off."""
