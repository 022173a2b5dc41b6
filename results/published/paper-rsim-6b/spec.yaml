name: paper-rsim-6b
scenario: compositional
task: differential
seed: 1
iterations: 1
methods: [ancom_strict, edger, linda_microbiomestat, rdb_fwer, 'rsim:eta=0:variant=authors@welch',
  'rsim:eta=0@welch', ancom, linda, rdb, ancombc, thinned_lm]
plugins: []
prior: atlas
simulation: {template: caporaso, n: all, split: 'depth(10000, 20000)', balance: 0.5,
  pick: random, share: 0.1, effect: none, scale: 1, fraction: none, signal: both,
  order: paper, keep_rows: false, normalize: scored}
grid:
- {}
templates:
  caporaso:
    dataset: caporaso
    counts: []
    metadata: null
    where:
      condition: [R_palm]
    min_depth: 0
    min_taxa: 0
    min_total: 0
    samples_in_rows: false
    sheet: null
    level: null
    decimal: null
    rename_duplicates: false
    taxonomy: null
    clade: []
    without_clade: []
    subset: {}
    spike_in: null
    covariate: null
test: auto
