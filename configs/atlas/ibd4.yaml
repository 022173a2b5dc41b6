# The atlas: inflammatory bowel disease against controls, in four studies, analysed as `compare` does.
name: atlas-ibd4
scenario: cohorts
seed: 1
iterations: 1
methods: compare
data:
  dataset: ibd4
  study: study
  outcome: outcome
  case: IBD
  control: control
design: loso
classifier: {name: forest, trees: 1000, tuning: none}
pairing: frozen
