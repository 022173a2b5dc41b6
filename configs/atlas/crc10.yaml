# The atlas: colorectal cancer against controls, in ten studies, analysed as `compare` does.
name: atlas-crc10
scenario: cohorts
seed: 1
iterations: 1
methods: compare
data:
  dataset: crc10
  study: study
  outcome: outcome
  case: CRC
  control: control
design: loso
classifier: {name: forest, trees: 1000, tuning: none}
pairing: frozen
