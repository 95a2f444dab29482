"""The lasso over more columns than can be stored: its operator, two solvers and cross-validation."""
