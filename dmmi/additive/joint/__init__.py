"""All terms at once: passes over the rows, the mode, the variances, and which terms stay."""
