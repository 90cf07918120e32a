"""A study resolved into scenarios."""
