"""Each command's Python form, in a file of its name, and what the commands share."""
