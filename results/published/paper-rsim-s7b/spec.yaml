name: paper-rsim-s7b
scenario: compositional
task: association
seed: 1
iterations: 500
methods: ['rsim:eta=0:variant=scripts', 'rsim:eta=0:variant=authors', 'rsim:eta=0',
  none, css, med_deseq, tmm, tss, uq_edger, gmpr_original, 'rarefy:depth=5000', oracle]
plugins: []
simulation: {template: he, n: all, split: random, balance: 0.5, pick: top, share: 0.01,
  effect: 'cfold(5, 100)', scale: 1, fraction: inverse, signal: both, order: paper,
  keep_rows: false, normalize: all}
grid:
- n: [100, 300, 500]
templates:
  he:
    dataset: he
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
    spike_in: null
    covariate: null
distance: euclidean
permutations: 999
