# Yuan and Wang (2023), S6 Fig: PCoA of one subject's right palm, coloured by day (the covariate)
# and by depth, which fell over the study.
name: paper-rsim-s6
scenario: compositional
task: ordination
iterations: 1
methods:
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
own_scale: [css, gmpr_original]  # the paper does not rescale these two before log(x + 1)
templates:
  # All 1,431 samples are normalized.
  caporaso: {dataset: caporaso, subset: {condition: R_palm}, covariate: day}
simulation:
  order: paper  # the file's order
