name: paper-ibd
scenario: cohorts
task: prediction
seed: 1
iterations: 30
methods: [tss, uq, med, css, tmm, rle, gmpr, clr, log, ast, std, rank, blom, npn,
  logcpm, vst, qn, fsqn, bmc, limma, combat, conqur, rsim, tmm+log+bmc, rsim+log+bmc,
  study_rank]
plugins: []
data:
  dataset: ibd
  counts: []
  metadata: null
  where: {}
  min_depth: 0
  min_taxa: 2
  samples_in_rows: false
  sheet: null
  level: null
  decimal: null
  rename_duplicates: false
  outcome: condition
  case: IBD
  control: null
  study: study
  subject: subject
  batch: null
  min_prevalence: 0
design: pairwise
classifier: {name: forest, trees: 1000, tuning: oob, mtry: null}
pairing: study
shuffle_labels: false
test_case_share: null
