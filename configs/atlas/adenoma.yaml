# The atlas: colorectal adenoma against controls, in five studies, analysed as `compare` does.
name: atlas-adenoma
scenario: cohorts
seed: 1
iterations: 1
methods: compare
data:
  dataset: adenoma
  study: study
  outcome: outcome
  case: adenoma
  control: control
design: loso
classifier: {name: forest, trees: 1000, tuning: none}
pairing: frozen
