# yaml-language-server: $schema=config.schema.json
# Edit, then run `snakemake --cores 4`. Only what depends on the edit runs again.
data:
  source: geyser # or a path (CSV, xlsx, Parquet, Stata, SPSS, SAS, R), an http(s) URL, or seaborn:NAME
  column: waiting
  label: Waiting time (min)
  # group: kind # one curve for each value of this column
  # bounds: [0, null] # limits that the variable cannot pass
  # transform: log

# These limits suit the geyser. Delete the line for a grid that fits any data.
grid: {min: 40, max: 100, points: 1000}

# Delete `estimates` and `figures` to get `auto`, the recommended estimate, in a `density` figure.
# bandwidth: the Gaussian's sd or a compact kernel's half-width, in the data's unit;
# or a selector, such as sj. Lists give every pair: {kernel: [gaussian, cosine], bandwidth: [2, sj]}
estimates:
  - {kernel: gaussian, bandwidth: 0.5}
  - {kernel: epanechnikov, bandwidth: 2}
  - {kernel: biweight, bandwidth: 1}
  - {kernel: uniform, bandwidth: 0.5}
  - {kernel: triangular, bandwidth: 1}

# band: {level: 0.95} # a confidence band for the true density

# Other kinds: density, violin, ridgeline, facets, cdf, modes. Add `width: 85mm` for one column.
figures:
  - {kind: kernels, formats: [png, pdf]}
