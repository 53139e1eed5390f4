"""Fitting: purged splits, the job that is one fit, and tuning."""
