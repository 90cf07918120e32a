"""What estimators and generators of treatment effects share."""
