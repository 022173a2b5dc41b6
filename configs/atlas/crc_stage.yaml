# The atlas: colorectal cancer, adenoma or control, in five studies, analysed as `compare` does.
name: atlas-crc_stage
scenario: cohorts
seed: 1
iterations: 1
methods: compare
data:
  dataset: crc_stage
  study: study
  outcome: outcome
  outcome_type: multiclass
design: loso
classifier: {name: forest, trees: 1000, tuning: none}
pairing: frozen
