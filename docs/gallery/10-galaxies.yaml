# The modes of the galaxies
data: {source: data/galaxies.csv, column: velocity, label: Velocity (km/s)}
estimates:
  - {kernel: gaussian, bandwidth: sj}
figures:
  - {kind: modes}
