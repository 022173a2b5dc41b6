# The atlas: colorectal cancer against adenoma, in five studies, analysed as `compare` does.
name: atlas-crc_adenoma
scenario: cohorts
seed: 1
iterations: 1
methods: compare
data:
  dataset: crc_adenoma
  study: study
  outcome: outcome
  case: CRC
  control: adenoma
design: loso
classifier: {name: forest, trees: 1000, tuning: none}
pairing: frozen
