# A ridgeline with quartiles
data: {source: data/weather.csv, column: high, label: Daily high (°C), group: month}
groups:
  month: {title: Month of 2013}
figures:
  - {kind: ridgeline, marks: [quartiles], width: 85mm}
