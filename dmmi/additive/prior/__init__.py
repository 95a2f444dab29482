"""What a term may be before any y is seen: its axes, kernels and bases, and what it must gain."""
