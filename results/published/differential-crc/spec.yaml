name: differential-crc
scenario: implanted
task: differential
seed: 1
iterations: 100
methods: [thinned_lm, linda, rdb, ancom, ancombc, edger, tss@lm, tss@wilcoxon, clr@lm,
  clr@wilcoxon, rsim@lm, rsim@wilcoxon, tmm@lm, tmm@wilcoxon, css@lm, css@wilcoxon]
plugins: []
prior: atlas
simulation: {effect: increase, groups: permuted, generator: multinomial}
grid:
- effect: [none, depth, richness, increase, weak, both, bloom, prevalence, increase+depth]
  groups: ['100:100', '30:170']
  generator: [multinomial]
- effect: [none, depth, richness, increase, weak, both, bloom, prevalence, increase+depth]
  groups: ['70:130']
  generator: [lognormal]
data:
  dataset: crc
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
  outcome: ''
  outcome_type: null
  case: null
  control: null
  study: null
  subject: null
  batch: null
  min_prevalence: 0.1
  confounders: []
  drop_identical: false
test: auto
