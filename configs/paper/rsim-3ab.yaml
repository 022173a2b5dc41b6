# Yuan and Wang (2023), Fig 3a-b: PCoA of the two halves of a table, as it is and with the first
# half thinned to a tenth. Any cluster is false.
name: paper-rsim-3ab
scenario: compositional
task: ordination
iterations: 1
methods:
  - {name: rsim, variant: authors, eta: 0.2}
  - {name: rsim, eta: 0.2}
  - none
  - css
  - med_deseq
  - tmm
  - tss
  - uq_edger
  - gmpr_original
  - rarefy:depth=5000
own_scale: [css, gmpr_original]  # the paper does not rescale these two before log(x + 1)
templates:
  he: {dataset: he, min_depth: 30001}
simulation:
  n: all
  keep_rows: true
  order: paper  # group 1 first, as in the authors' scripts
grid:
  fraction: [none, rarefy(10)]
