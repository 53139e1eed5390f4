"""Compiled code. It checks no bounds: the estimators validate everything that they pass in."""
