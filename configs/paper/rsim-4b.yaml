# Yuan and Wang (2023), Fig 4b: the power of PERMANOVA and MiRKAT when a lower sampling fraction
# hides a twofold rise of the most abundant taxa. Each condition also runs without its effect,
# which the paper omits; --set simulation.signal=on halves the work.
name: paper-rsim-4b
scenario: compositional
task: association
iterations: 500
methods:
  - {name: rsim, variant: scripts, eta: 0.05}
  - {name: rsim, variant: authors, eta: 0.05}
  - {name: rsim, eta: 0.05}
  - none
  - css
  - med_deseq
  - tmm
  - tss
  - uq_edger
  - gmpr_original
  - rarefy:depth=5000
  - oracle
templates:
  he: {dataset: he}
simulation:
  pick: top
  share: 0.1
  effect: fold(2)
  fraction: logn(-0.7, 0, 0.05)
  order: paper  # group 1 first, as in the authors' scripts
grid:
  n: [100, 300, 500]
