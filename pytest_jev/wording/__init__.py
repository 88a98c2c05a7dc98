"""Results in words, for the terminal, the commands and the reports."""
