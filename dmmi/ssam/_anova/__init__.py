"""The default model: centred main effects and true pair interactions, at several widths."""
