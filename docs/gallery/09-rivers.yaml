# Rivers on a log scale
data: {source: data/rivers.csv, column: miles, label: Length in miles, transform: log}
estimates:
  - {kernel: gaussian, bandwidth: sj}
figures:
  - {kind: density, width: 85mm, histogram: true}
  - {kind: cdf, width: 85mm}
