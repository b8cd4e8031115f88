"""Statistical inference: confidence bands, modes, sample statistics and two-sample comparisons."""
