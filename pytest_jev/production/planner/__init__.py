"""A router that wraps others in intent, feasibility and ranking."""
