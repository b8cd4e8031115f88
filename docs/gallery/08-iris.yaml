# Iris by species, with bands
data: {source: data/iris.csv, column: sepal_length, label: Sepal length (cm), group: species}
estimates:
  - {kernel: gaussian, bandwidth: sj}
band: {level: 0.95, type: pointwise}
figures:
  - {kind: density, width: 85mm}
  - {kind: facets}
