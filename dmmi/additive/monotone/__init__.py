"""Directions: the guarantee, its inequalities, and the mode under them."""
