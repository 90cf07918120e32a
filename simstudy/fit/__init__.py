"""One batch of data sets: its fits, their intervals and tests, and their truths."""
