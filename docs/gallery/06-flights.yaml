# A time of day
data: {source: data/flights.csv, column: [departure, arrival], label: Local time, period: day}
figures:
  - {kind: density, fill: true, legend: inside, width: 85mm}
