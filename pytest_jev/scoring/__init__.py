"""From a decision to a graded outcome."""
