# Beyond the paper: crc-frozen.yaml with test cohorts of few cases, as in screening.
name: paper-crc-few-cases
scenario: cohorts
seed: 1
iterations: 3                # the forest's seed changes, and which cases are kept
methods: [study, tmm+log+bmc, rsim+log+bmc, study_rank]  # its 22, rsim, and three that it lacks
data:
  dataset: crc               # for your own: counts: counts.tsv, and metadata: samples.tsv
  study: study               # columns and levels of the metadata
  outcome: condition
  case: CRC
design: pairwise             # or loso (leave one study out), or within (cross-validation)
classifier: {name: forest, trees: 1000, tuning: oob}   # `tuning: cv` is the paper's slower protocol
pairing: frozen              # methods learn from the training table alone
test_case_share: 0.1         # test cohorts are thinned before they are normalized
