"""The baseline, the comparison with it, and the rules and thresholds that give a verdict."""
