"""Charts drawn with matplotlib, which no other part of dmmi imports."""
