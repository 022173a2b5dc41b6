# Yuan and Wang (2023), S3 Fig: the proportion of differential taxa in RSim's reference set
# (metric misclassification) as signal, balance, sample size and share vary, one at a time.
name: paper-rsim-s3
scenario: compositional
task: factors
iterations: 500
methods:
  - {name: rsim, variant: authors}
  - rsim
templates:
  he: {dataset: he, min_depth: 1001}
simulation:
  n: 500
  pick: random
  share: 0.1
  effect: fold1(2)
  scale: 10
  fraction: unif(0)
  keep_rows: true
  signal: on  # the paper has no runs without the effect
  order: paper  # group 1 first, as in the authors' scripts
grid:
  - effect: [fold1(1), fold1(2), fold1(3), fold1(4), fold1(5),
             fold1(6), fold1(7), fold1(8), fold1(9), fold1(10)]
  - balance: [0.1, 0.2, 0.3, 0.4]
  - n: [50, 100, 300, 500]
  - {share: [0.1, 0.2, 0.3, 0.4], keep_rows: false}
