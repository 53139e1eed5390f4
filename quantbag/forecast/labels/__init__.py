"""Labels: what a model is asked to predict, and when each outcome is known."""
