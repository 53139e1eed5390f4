"""The public study and result."""
