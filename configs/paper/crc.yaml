# Wang, Sun and Luan (2024), Figure 5: train on one of eight colorectal cancer cohorts and test
# on each of the others, 56 pairs in all. The data are downloaded on first use.
name: paper-crc
scenario: cohorts
seed: 1
iterations: 30               # only the forest's seed changes; --iterations 1 gives a first look
methods: [study, tmm+log+bmc, rsim+log+bmc, study_rank]  # its 22, rsim, and three that it lacks
data:
  dataset: crc               # for your own: counts: counts.tsv, and metadata: samples.tsv
  study: study               # columns and levels of the metadata
  outcome: condition
  case: CRC
design: pairwise             # or loso (leave one study out), or within (cross-validation)
classifier: {name: forest, trees: 1000, tuning: oob}   # `tuning: cv` is the paper's slower protocol
pairing: study               # as in the paper, a method may see the unlabelled test table
