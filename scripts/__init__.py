"""Tools for developers: the benchmark, and what makes parts of the docs."""
