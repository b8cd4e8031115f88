# Before and after, from a wide table
data:
  source: data/anorexia.csv
  column: [before, after]
  label: Weight (lb)
  where: {therapy: FT}
compare: {paired: true, test: mean}
figures:
  - {kind: raincloud, width: 85mm, marks: [pairs], brackets: true}
  - {kind: effects, width: 85mm}
