"""Features: the built-in indicators, a user's functions, and the matrix that holds them."""
