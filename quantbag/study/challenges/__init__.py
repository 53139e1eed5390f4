"""Every reasonable doubt about a study, by subject. ``table`` lists those that an edge faces."""
