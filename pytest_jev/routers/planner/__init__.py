"""The planner: any router, weighed by health and priority."""
