"""New models from fitted ones: edited, rounded, rebalanced, added up, or refreshed on new rows."""
