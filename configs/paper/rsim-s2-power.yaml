# Yuan and Wang (2023), S2 Fig: the power in S7a Fig at 500 samples, as eta and gamma vary.
name: paper-rsim-s2-power
scenario: compositional
task: association
iterations: 500
methods:
  - {name: rsim, variant: authors, eta: [0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5]}
  - {name: rsim, eta: [0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5]}
  - {name: rsim, variant: authors, eta: 0.05,
     gamma: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]}
  - {name: rsim, eta: 0.05,
     gamma: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]}
templates:
  he: {dataset: he}
simulation:
  n: 500
  pick: top
  share: 0.1
  effect: fold(5)
  fraction: logn(-0.7, 0, 0.05)
  signal: on  # the paper has no runs without the effect
  order: paper  # group 1 first, as in the authors' scripts
