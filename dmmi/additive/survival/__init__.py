"""Censored times as a Poisson fit on stretches of time at risk, with time as one more feature."""
