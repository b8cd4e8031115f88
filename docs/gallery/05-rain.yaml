# Many zeros
data: {source: data/weather.csv, column: rain, label: Daily precipitation (mm)}
figures:
  - {kind: density, fill: true, x: {max: 40}, width: 85mm}
