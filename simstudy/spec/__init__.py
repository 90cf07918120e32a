"""A study file, validated."""
