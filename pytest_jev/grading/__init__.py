"""One answer against its label, and rates of such grades."""
