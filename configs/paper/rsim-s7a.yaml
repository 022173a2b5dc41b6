# Yuan and Wang (2023), S7a Fig: as Fig 4b, with a fivefold rise. Each condition also runs without
# its effect, which the paper omits; --set simulation.signal=on halves the work.
name: paper-rsim-s7a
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
  effect: fold(5)
  fraction: logn(-0.7, 0, 0.05)
  order: paper  # group 1 first, as in the authors' scripts
grid:
  n: [100, 300, 500]
