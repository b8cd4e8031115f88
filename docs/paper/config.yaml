data:
  source: ../gallery/data/penguins.csv
  where: {sex: {not: null}}
  group: species
  by: sex
groups:
  species: {title: Species, order: [Adelie, Chinstrap, Gentoo], names: {Adelie: Adélie}}
  sex: {title: Sex, order: [female, male], names: {female: Female, male: Male}}
compare: {reference: Adelie}
figures: []
analyses:
  mass: {data: {column: body_mass_g, label: Body mass (g)}, statistics: {below: [3500]}}
  bill: {data: {column: bill_length_mm, label: Bill length (mm)}}
composites:
  - name: figure1
    width: 160mm
    columns: 2
    formats: [pdf]
    panels:
      - {analysis: mass, kind: violin, marks: [quartiles]}
      - {analysis: bill, kind: violin, marks: [quartiles]}
    caption: >-
      Body mass (a) and bill length (b) of {mass-n} penguins, by species and sex, with their
      quartiles. Only {mass-chinstrap-n} of them are Chinstraps.
