# Five kernels at equal smoothing
data: {source: geyser, column: waiting, label: Waiting time (min)}
estimates:
  - {kernel: [gaussian, epanechnikov, biweight, uniform, triangular], bandwidth: sj}
figures:
  - {kind: kernels}
