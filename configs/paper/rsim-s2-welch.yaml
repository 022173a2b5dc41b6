# Yuan and Wang (2023), S2 Fig: FDR and sensitivity in the first condition of Fig 5a-b, as eta and
# gamma vary.
name: paper-rsim-s2-welch
scenario: compositional
task: differential
test: welch
iterations: 500
methods:
  - {name: rsim, variant: authors, eta: [0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5]}
  - {name: rsim, eta: [0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5]}
  - {name: rsim, variant: authors, eta: 0.01,
     gamma: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]}
  - {name: rsim, eta: 0.01,
     gamma: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]}
templates:
  # Substitutes for the paper's branch of a phylogenetic tree (1,081 taxa), with 1,040 taxa.
  clade: {dataset: he, clade: Proteobacteria, without_clade: Deltaproteobacteria}
simulation:
  n: 100
  pick: random
  share: 0.1
  effect: add(100)
  scale: 100
  fraction: logn(-4.605170, -2.302585, 0.01)
  signal: on  # the paper has no runs without the effect
  order: paper  # group 1 first, as in the authors' scripts
