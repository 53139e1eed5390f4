"""Models: a study's description of each, and the estimator or formula that it stands for."""
