"""Digests of code and settings: cache keys and the identity of a strategy."""
