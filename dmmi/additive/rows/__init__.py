"""The rows as the fit sees them, and the sample on which it searches."""
