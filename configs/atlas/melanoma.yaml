# The atlas: melanoma's response to immunotherapy, in five studies, analysed as `compare` does.
name: atlas-melanoma
scenario: cohorts
seed: 1
iterations: 1
methods: compare
data:
  dataset: melanoma
  study: study
  outcome: outcome
  case: "yes"
  control: "no"
design: loso
classifier: {name: forest, trees: 1000, tuning: none}
pairing: frozen
