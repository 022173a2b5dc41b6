name: paper-rsim-s5
scenario: compositional
task: ordination
seed: 1
iterations: 1
methods: ['rsim:eta=0:variant=scripts', 'rsim:eta=0:variant=authors', 'rsim:eta=0',
  none, css, med_deseq, tmm, tss, uq_edger, gmpr_original, 'rarefy:depth=5000']
plugins: []
simulation: {template: he, n: all, split: random, balance: 0.5, pick: top, share: 0.1,
  effect: none, scale: 1, fraction: none, signal: 'on', order: paper, keep_rows: false,
  normalize: all}
grid:
- share: [0.25]
  effect: [fold(50)]
  scale: [20.0]
  fraction: ['logn(-3, 0, 0.25)']
- share: [0.01]
  effect: ['cfold(5, 500)']
  fraction: [inverse]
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
own_scale: [css, gmpr_original]
