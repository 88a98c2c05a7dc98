"""Whatever asks "what if"."""
