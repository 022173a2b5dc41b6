name: paper-rsim-4a
scenario: compositional
task: association
seed: 1
iterations: 500
methods: ['rsim:eta=0.07:variant=authors', 'rsim:eta=0.07', none, css, med_deseq,
  tmm, tss, uq_edger, gmpr_original, 'rarefy:depth=5000']
plugins: []
simulation: {template: he, n: 500, split: random, balance: 0.5, pick: random, share: 0.1,
  effect: none, scale: 1, fraction: none, signal: both, order: paper, keep_rows: false,
  normalize: all}
grid:
- fraction: [rarefy(1), rarefy(2), rarefy(3)]
templates:
  he:
    dataset: he
    counts: []
    metadata: null
    where: {}
    min_depth: 5001.0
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
