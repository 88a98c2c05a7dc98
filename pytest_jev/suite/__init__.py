"""Cases, labels and states, with each step's catalog and router."""
