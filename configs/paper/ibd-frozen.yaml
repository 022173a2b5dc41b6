# Beyond the paper: ibd.yaml with frozen pairing, as in deployment.
name: paper-ibd-frozen
scenario: cohorts
seed: 1
iterations: 3                # only the forest's seed changes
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
