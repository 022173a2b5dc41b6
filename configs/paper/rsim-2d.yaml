# Yuan and Wang (2023), Fig 2d: the bias of each method's size factors. The paper draws the
# absolute value of the mean bias.
name: paper-rsim-2d
scenario: compositional
task: factors
iterations: 500
methods:
  - {name: rsim, variant: authors, eta: 0.2}
  - {name: rsim, eta: 0.2}
  - css
  - med_deseq
  - tmm
  - tss
  - uq_edger
  - gmpr_original
templates:
  he: {dataset: he}
simulation:
  n: 500
  pick: random
  scale: 10
  fraction: unif(0.1)
  signal: on  # the paper has no runs without the effect
  order: paper  # group 1 first, as in the authors' scripts
grid:
  share: [0.1, 0.2, 0.3]
  effect: [add(1), add(10), add(100)]
