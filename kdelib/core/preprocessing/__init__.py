"""What is detected in a sample before smoothing: point masses, bounds, rounding and heaping."""
