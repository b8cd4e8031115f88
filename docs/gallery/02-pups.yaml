# Pups within litters: a SuperPlot and its effects
data:
  source: data/pups.csv
  column: weight
  label: Birth weight (g)
  group: treatment
  cluster: litter
groups:
  treatment: {title: Dose, order: [Control, Low, High]}
compare: {reference: Control, test: mean}
figures:
  - {kind: raincloud, width: 85mm, horizontal: true, brackets: true}
composites:
  - name: superplot
    panels:
      - {kind: raincloud, marks: [cluster_means], brackets: true}
      - {kind: effects}
