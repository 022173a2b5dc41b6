# The atlas: age in years of healthy adults, in seven studies, analysed as `compare` does.
name: atlas-age
scenario: cohorts
seed: 1
iterations: 1
methods: compare
data:
  dataset: age
  study: study
  outcome: outcome
  outcome_type: continuous
design: loso
classifier: {name: forest, trees: 1000, tuning: none}
pairing: frozen
