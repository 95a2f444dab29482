"""Additive models with a Gaussian prior on each term, chosen by the evidence."""
