# Yuan and Wang (2023), Fig 5c-d: the FDR and sensitivity of Pearson's correlation test.
name: paper-rsim-5r
scenario: compositional
task: differential
test: pearson
iterations: 500
methods:
  - {name: rsim, variant: scripts}
  - {name: rsim, variant: authors}
  - rsim
  - none
  - css
  - med_deseq
  - tmm
  - tss
  - uq_edger
  - gmpr_original
templates:
  # Substitutes for the paper's branch of a phylogenetic tree (1,081 taxa), with 1,040 taxa.
  clade: {dataset: he, clade: Proteobacteria, without_clade: Deltaproteobacteria}
simulation:
  pick: random
  share: 0.1
  fraction: step
  signal: on  # the paper has no runs without the effect
  order: paper  # group 1 first, as in the authors' scripts
grid:
  n: [200, 350, 500]
  effect: [cadd(50), cadd(100), cadd(150)]
