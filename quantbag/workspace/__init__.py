"""What a workspace keeps: the fit cache, the registry of runs, and files that are saved safely."""
