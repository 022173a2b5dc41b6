# Yuan and Wang (2023), Fig 6a: the proportion of taxa that Welch's test finds significant between
# deep and shallow samples of one palm, which the paper labels FDR. The metric `called` is at 0.1;
# calls.csv.gz has the levels from 0.01.
name: paper-rsim-6
scenario: compositional
task: differential
test: welch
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
templates:
  caporaso: {dataset: caporaso, where: {condition: R_palm}}
simulation:
  split: depth(10000, 20000)  # 253 samples above 20,000 reads against 90 below 10,000
  normalize: scored  # the 15 between are dropped first
  order: paper  # the deep ones first
