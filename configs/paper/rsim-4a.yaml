# Yuan and Wang (2023), Fig 4a: the type I error of PERMANOVA and MiRKAT when one group is
# thinned.
name: paper-rsim-4a
scenario: compositional
task: association
iterations: 500
methods:
  - {name: rsim, variant: authors, eta: 0.07}
  - {name: rsim, eta: 0.07}
  - none
  - css
  - med_deseq
  - tmm
  - tss
  - uq_edger
  - gmpr_original
  - rarefy:depth=5000
templates:
  he: {dataset: he, min_depth: 5001}
simulation:
  n: 500
  order: paper  # group 1 first, as in the authors' scripts
grid:
  fraction: [rarefy(1), rarefy(2), rarefy(3)]
