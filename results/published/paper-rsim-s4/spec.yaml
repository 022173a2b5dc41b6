name: paper-rsim-s4
scenario: compositional
task: factors
seed: 1
iterations: 1
methods: ['rsim:eta=0.43:gamma=0.3:variant=authors', 'rsim:eta=0.43:gamma=0.3', none,
  css, med_deseq, tmm, tss, uq_edger, gmpr_original]
plugins: []
simulation: {template: staemmler, n: all, split: random, balance: 0.5, pick: random,
  share: 0.1, effect: none, scale: 1, fraction: none, signal: both, order: paper,
  keep_rows: false, normalize: all}
grid:
- {}
templates:
  staemmler:
    dataset: staemmler
    counts: []
    metadata: null
    where: {}
    min_depth: 0
    min_taxa: 0
    samples_in_rows: false
    sheet: null
    level: null
    decimal: null
    rename_duplicates: false
    taxonomy: null
    clade: []
    without_clade: []
    subset: {}
    spike_in: AF323500XXXX
    covariate: null
