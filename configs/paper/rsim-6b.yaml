# Yuan and Wang (2023), Fig 6b: the taxa that four published tests reject between deep and shallow
# samples of one palm. discoveries.csv.gz has their numbers at the levels from 0.01 to 0.1.
name: paper-rsim-6b
scenario: compositional
task: differential
iterations: 1
methods:
  - ancom_strict  # the figure's tests, as its script calls them
  - edger
  - linda_microbiomestat
  - rdb_fwer
  - rsim:variant=authors:eta=0@welch
  - rsim:eta=0@welch
  - ancom  # the same tests in their other modes
  - linda
  - rdb
  - ancombc
  - thinned_lm
templates:
  caporaso: {dataset: caporaso, where: {condition: R_palm}}
simulation:
  split: depth(10000, 20000)  # 253 samples above 20,000 reads against 90 below 10,000
  normalize: scored  # the 15 between are dropped first
  order: paper  # the deep ones first
