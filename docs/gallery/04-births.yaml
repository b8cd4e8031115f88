# Two groups, a threshold and their difference
data: {source: data/births.csv, column: wt, label: Birth weight (oz), group: smoke, where: {smoke: [never, now]}}
groups:
  smoke: {title: Maternal smoking, names: {never: Non-smoker, now: Smoker}}
compare: {reference: never}
figures: []
composites:
  - name: smoking
    panels:
      - {lines: [{x: 88, label: Low birth weight, shade: below}], rug: false}
      - {kind: difference, lines: [88]}
