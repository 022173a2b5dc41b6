# Yuan and Wang (2023), Fig 3c: PERMANOVA between deep and shallow samples of one population
# (metric permanova_p). As in the paper, the test is on x, while the plots of rsim-3c.yaml show
# its log.
name: paper-rsim-3c-p
scenario: compositional
task: association
iterations: 1
methods:
  - {name: rsim, variant: authors}
  - rsim
  - none
  - css
  - med_deseq
  - tmm
  - tss
  - uq_edger
  - gmpr_original
  - rarefy:depth=5000
permutations: 9999
templates:
  vangay: {dataset: vangay, subset: {condition: KarenThai}}  # all 647 samples are normalized
simulation:
  split: depth(5000, 10000)  # 32 samples above 10,000 reads against 40 below 5,000
  order: paper  # the file's order
