"""Data from outside the prices, as they were known at each close: tables, universes and groups."""
