# Yuan and Wang (2023), S1 Fig: the proportion of differential taxa in RSim's reference set
# (metric misclassification) as eta and gamma vary, in three settings.
name: paper-rsim-s1
scenario: compositional
task: factors
iterations: 500
methods:
  - {name: rsim, variant: authors, eta: [0, 0.01, 0.02, 0.03, 0.04, 0.05, 0.06, 0.07, 0.08, 0.09, 0.1]}
  - {name: rsim, eta: [0, 0.01, 0.02, 0.03, 0.04, 0.05, 0.06, 0.07, 0.08, 0.09, 0.1]}
  - {name: rsim, variant: authors, eta: 0.1,
     gamma: [0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95]}
  - {name: rsim, eta: 0.1,
     gamma: [0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95]}
templates:
  he: {dataset: he, min_depth: 1001}
simulation:
  n: 500
  share: 0.1
  scale: 10
  fraction: unif(0)
  signal: on  # the paper has no runs without the effect
  order: paper  # group 1 first, as in the authors' scripts
grid:
  - {pick: random, effect: fold1(2)}
  - {pick: top, effect: [fold(1/3), "cfold(1, 100)"]}
