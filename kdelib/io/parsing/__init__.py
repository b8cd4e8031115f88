"""The raw columns that readers yield, and their conversion to numbers, dates and times."""
