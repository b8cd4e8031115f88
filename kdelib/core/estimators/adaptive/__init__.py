"""The `auto` estimator: local likelihood with a bandwidth that varies along x."""
