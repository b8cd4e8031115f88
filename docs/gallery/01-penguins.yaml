# A Figure 1: four measurements by species and sex
data: {source: data/penguins.csv, where: {sex: {not: null}}, group: sex, by: species}
groups:
  sex: {title: Sex, order: [female, male], names: {female: Female, male: Male}}
  species: {title: Species, order: name}
figures: []
analyses:
  bill: {data: {column: bill_length_mm, label: Bill length (mm)}}
  depth: {data: {column: bill_depth_mm, label: Bill depth (mm)}}
  flipper: {data: {column: flipper_length_mm, label: Flipper length (mm)}}
  mass: {data: {column: body_mass_g, label: Body mass (g)}}
composites:
  - name: figure1
    panels:
      - {analysis: bill, kind: violin}
      - {analysis: depth, kind: violin}
      - {analysis: flipper, kind: violin}
      - {analysis: mass, kind: violin}
