# The atlas: obese against lean adults, in six studies, analysed as `compare` does.
name: atlas-obesity
scenario: cohorts
seed: 1
iterations: 1
methods: compare
data:
  dataset: obesity
  study: study
  outcome: outcome
  case: obese
  control: lean
design: loso
classifier: {name: forest, trees: 1000, tuning: none}
pairing: frozen
