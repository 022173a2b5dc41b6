# Beyond the paper: crc.yaml with frozen pairing, as in deployment.
name: paper-crc-frozen
scenario: cohorts
seed: 1
iterations: 3                # only the forest's seed changes
methods: [study, tmm+log+bmc, rsim+log+bmc, study_rank]  # its 22, rsim, and three that it lacks
data:
  dataset: crc               # for your own: counts: counts.tsv, and metadata: samples.tsv
  study: study               # columns and levels of the metadata
  outcome: condition
  case: CRC
design: pairwise             # or loso (leave one study out), or within (cross-validation)
classifier: {name: forest, trees: 1000, tuning: oob}   # `tuning: cv` is the paper's slower protocol
pairing: frozen              # methods learn from the training table alone
