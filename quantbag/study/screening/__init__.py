"""Looking at features and events with no fit and no book."""
