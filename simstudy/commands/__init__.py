"""Each command's Python form."""
