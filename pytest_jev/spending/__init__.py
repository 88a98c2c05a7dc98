"""Prices, the budget, the ledger, and the workers that spend."""
