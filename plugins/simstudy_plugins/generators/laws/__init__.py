"""What generators with a known law share: noise, truths and adjustments."""
