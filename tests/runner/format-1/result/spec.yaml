name: format-1
scenario: cohorts
task: prediction
seed: 1
iterations: 2
methods: [tss, bmc, combat_seq]
plugins: []
data:
  dataset: null
  counts: [../data/counts.tsv]
  metadata: ../data/samples.tsv
  where: {}
  min_depth: 0
  min_taxa: 0
  samples_in_rows: false
  sheet: null
  level: null
  decimal: null
  rename_duplicates: false
  outcome: status
  case: case
  control: null
  study: study
  subject: null
  batch: null
  min_prevalence: 0
design: pairwise
classifier: {name: forest, trees: 50, tuning: oob, mtry: null}
pairing: frozen
shuffle_labels: false
test_case_share: null
