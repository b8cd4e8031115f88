# Residuals against a fitted normal
data:
  source: data/solubility.csv
  derived_columns: {residual: solubility - prediction}
  column: residual
  label: Residual of log solubility
figures:
  - {kind: histogram, width: 85mm, reference_distribution: normal}
