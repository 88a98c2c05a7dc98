"""From many outcomes to figures and verdicts."""
