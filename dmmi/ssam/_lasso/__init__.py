"""The lasso over more columns than can be stored: its problem, two solvers and cross-validation."""
