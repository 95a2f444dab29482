"""Gamarnik and Gaudio, "Estimation of Monotone Multi-Index Models" (2020), and its repaired variant.

docs/fit/near-net.md maps each algorithm to its module.
"""
