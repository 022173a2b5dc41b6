# The atlas: the sex of healthy adults, in seven studies, analysed as `compare` does.
name: atlas-sex
scenario: cohorts
seed: 1
iterations: 1
methods: compare
data:
  dataset: sex
  study: study
  outcome: outcome
  case: male
  control: female
design: loso
classifier: {name: forest, trees: 1000, tuning: none}
pairing: frozen
