# Yuan and Wang (2023), Fig 3c: PCoA of deep and shallow samples of one population. rsim-3c-p.yaml
# gives the figure's p-values.
name: paper-rsim-3c
scenario: compositional
task: ordination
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
own_scale: [css, gmpr_original]  # the paper does not rescale these two before log(x + 1)
templates:
  vangay: {dataset: vangay, subset: {condition: KarenThai}}  # all 647 samples are normalized
simulation:
  split: depth(5000, 10000)  # 32 samples above 10,000 reads against 40 below 5,000
  order: paper  # the file's order
