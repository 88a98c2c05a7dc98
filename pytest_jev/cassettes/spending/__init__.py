"""The budget, the ledger and the prompt cache."""
