"""Regression models that a person can read."""
