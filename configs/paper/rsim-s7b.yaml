# Yuan and Wang (2023), S7b Fig: the power of PERMANOVA and MiRKAT for a continuous latent
# variable. Each condition also runs without its effect, which the paper omits; --set
# simulation.signal=on halves the work.
name: paper-rsim-s7b
scenario: compositional
task: association
iterations: 500
methods:
  - {name: rsim, variant: scripts, eta: 0}
  - {name: rsim, variant: authors, eta: 0}
  - {name: rsim, eta: 0}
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
  share: 0.01
  effect: cfold(5, 100)
  fraction: inverse
  order: paper  # group 1 first, as in the authors' scripts
grid:
  n: [100, 300, 500]
