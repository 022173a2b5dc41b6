# Yuan and Wang (2023), S2 Fig: the type I error in Fig 4a at a third of the reads, as eta and
# gamma vary.
name: paper-rsim-s2-type1
scenario: compositional
task: association
iterations: 500
methods:
  - {name: rsim, variant: authors, eta: [0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5]}
  - {name: rsim, eta: [0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5]}
  - {name: rsim, variant: authors, eta: 0.07,
     gamma: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]}
  - {name: rsim, eta: 0.07,
     gamma: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]}
templates:
  he: {dataset: he, min_depth: 5001}
simulation:
  n: 500
  fraction: rarefy(3)
  order: paper  # group 1 first, as in the authors' scripts
