# Beyond the paper: ibd-frozen.yaml with test cohorts of few cases, as in screening.
name: paper-ibd-few-cases
scenario: cohorts
seed: 1
iterations: 3                # the forest's seed changes, and which cases are kept
methods: [study, tmm+log+bmc, rsim+log+bmc, study_rank]  # its 22, rsim, and three that it lacks
data:
  dataset: ibd
  study: study               # columns and levels of the metadata
  outcome: condition
  case: IBD
  subject: subject           # subjects have repeated samples, so trees resample subjects
  min_taxa: 2                # four samples have a single species
design: pairwise
classifier: {name: forest, trees: 1000, tuning: oob}   # `tuning: cv` is the paper's slower protocol
pairing: frozen              # methods learn from the training table alone
test_case_share: 0.1         # test cohorts are thinned before they are normalized
