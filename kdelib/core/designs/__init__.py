"""Study designs: the one source of sampling variances, for independent and dependent rows."""
