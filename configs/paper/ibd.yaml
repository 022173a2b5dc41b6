# Wang, Sun and Luan (2024), Figure S19: train on one of five inflammatory bowel disease cohorts
# and test on each of the others, 20 pairs in all. The data are downloaded on first use.
name: paper-ibd
scenario: cohorts
seed: 1
iterations: 30               # only the forest's seed changes; --iterations 1 gives a first look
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
pairing: study               # as in the paper, a method may see the unlabelled test table
