"""What a study found, and its tables."""
