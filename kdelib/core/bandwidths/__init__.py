"""Data-driven selection of the bandwidth h."""
