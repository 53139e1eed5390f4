"""Running a study's fits: the cache, the workers and their memory."""
