# The atlas: body mass index of healthy adults, in six studies, analysed as `compare` does.
name: atlas-bmi
scenario: cohorts
seed: 1
iterations: 1
methods: compare
data:
  dataset: bmi
  study: study
  outcome: outcome
  outcome_type: continuous
design: loso
classifier: {name: forest, trees: 1000, tuning: none}
pairing: frozen
