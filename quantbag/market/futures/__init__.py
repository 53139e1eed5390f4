"""Futures: from contracts' prices to one series of the returns of the contract held."""
