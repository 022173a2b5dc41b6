name: atlas-bmi
scenario: cohorts
task: prediction
seed: 1
iterations: 1
methods: [tss, uq, med, css, tmm, rle, gmpr, clr, log, ast, std, rank, blom, npn,
  logcpm, vst, qn, fsqn, bmc, limma, combat, conqur, rsim, presence, study_rank, tmm+log+bmc,
  log@ensemble, study_rank@ensemble, 'study_rank:zeros=keep@ensemble', study_rank@ridge,
  tss@balanced_forest, log@lasso]
plugins: []
prior: atlas
data:
  dataset: bmi
  counts: []
  metadata: null
  where: {}
  min_depth: 0
  min_taxa: 0
  min_total: 0
  samples_in_rows: false
  sheet: null
  level: null
  decimal: null
  rename_duplicates: false
  outcome: outcome
  outcome_type: continuous
  case: null
  control: null
  study: study
  subject: null
  batch: null
  min_prevalence: 0
  confounders: []
  drop_identical: false
design: loso
classifier: {name: forest, trees: 1000, tuning: none, mtry: null}
pairing: frozen
shuffle_labels: false
test_case_share: null
