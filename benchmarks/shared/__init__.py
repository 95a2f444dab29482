"""Benchmarks of what the estimators share: clusters, input checks, intervals, exports and storage."""
