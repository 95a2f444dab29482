"""What a fitted model says of rows that the user brings: contrasts, slopes and draws."""
