name: paper-rsim-3ab
scenario: compositional
task: ordination
seed: 1
iterations: 1
methods: ['rsim:eta=0.2:variant=authors', 'rsim:eta=0.2', none, css, med_deseq, tmm,
  tss, uq_edger, gmpr_original, 'rarefy:depth=5000']
plugins: []
simulation: {template: he, n: all, split: random, balance: 0.5, pick: random, share: 0.1,
  effect: none, scale: 1, fraction: none, signal: both, order: paper, keep_rows: true,
  normalize: all}
grid:
- fraction: [none, rarefy(10)]
templates:
  he:
    dataset: he
    counts: []
    metadata: null
    where: {}
    min_depth: 30001.0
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
own_scale: [css, gmpr_original]
