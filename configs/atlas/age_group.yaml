# The atlas: older against younger healthy adults, in seven studies, analysed as `compare` does.
name: atlas-age_group
scenario: cohorts
seed: 1
iterations: 1
methods: compare
data:
  dataset: age_group
  study: study
  outcome: outcome
  case: older
  control: younger
design: loso
classifier: {name: forest, trees: 1000, tuning: none}
pairing: frozen
