"""Density estimators, and the tables, quantiles and regions that are computed from them."""
