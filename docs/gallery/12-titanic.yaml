# The share of each outcome along a predictor
data: {source: data/titanic.csv, column: age, label: Age (years), group: survived, by: sex}
groups:
  survived: {title: Outcome, names: {"yes": Survived, "no": Died}}
  sex: {names: {female: Female, male: Male}}
band: {type: pointwise}
figures:
  - {kind: conditional, y: {label: Share of passengers}}
