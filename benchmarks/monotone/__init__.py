"""Benchmarks of the monotone models, the near-net and isotonic regression."""
