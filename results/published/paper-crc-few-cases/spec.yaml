name: paper-crc-few-cases
scenario: cohorts
task: prediction
seed: 1
iterations: 3
methods: [tss, uq, med, css, tmm, rle, gmpr, clr, log, ast, std, rank, blom, npn,
  logcpm, vst, qn, fsqn, bmc, limma, combat, conqur, rsim, tmm+log+bmc, rsim+log+bmc,
  study_rank]
plugins: []
prior: atlas
data:
  dataset: crc
  counts: []
  metadata: null
  where: {}
  min_depth: 0
  min_taxa: 0
  min_total: 0
  min_samples: 0
  samples_in_rows: false
  sheet: null
  level: null
  decimal: null
  rename_duplicates: false
  outcome: condition
  outcome_type: null
  case: CRC
  control: null
  study: study
  subject: null
  batch: null
  min_prevalence: 0
  confounders: []
  drop_identical: false
design: pairwise
classifier: {name: forest, trees: 1000, tuning: oob, mtry: null}
pairing: frozen
shuffle_labels: false
test_case_share: 0.1
