"""The numerical core. It depends on NumPy alone, and not on files, config or plotting."""
