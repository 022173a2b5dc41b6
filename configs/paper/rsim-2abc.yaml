# Yuan and Wang (2023), Fig 2a-c: estimated against true sampling fractions at weak, moderate and
# strong signal. The paper shows eta 0.2, 0.25 and 0.22, in that order.
name: paper-rsim-2abc
scenario: compositional
task: factors
iterations: 1
methods:
  - {name: rsim, variant: authors, eta: [0.2, 0.25, 0.22]}
  - {name: rsim, eta: [0.2, 0.25, 0.22]}
  - css
  - med_deseq
  - tmm
  - tss
  - uq_edger
  - gmpr_original
  - oracle
templates:
  he: {dataset: he}
simulation:
  n: 500
  keep_rows: true
  pick: random
  share: 0.1
  fraction: unif(0)
  signal: on  # the paper has no runs without the effect
  order: paper  # group 1 first, as in the authors' scripts
grid:
  effect: [add(1), add(10), add(100)]
