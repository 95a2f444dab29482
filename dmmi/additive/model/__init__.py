"""The fitted model in the user's units, with its posterior and its score."""
