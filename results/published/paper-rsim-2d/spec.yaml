name: paper-rsim-2d
scenario: compositional
task: factors
seed: 1
iterations: 500
methods: ['rsim:eta=0.2:variant=authors', 'rsim:eta=0.2', css, med_deseq, tmm, tss,
  uq_edger, gmpr_original]
plugins: []
simulation: {template: he, n: 500, split: random, balance: 0.5, pick: random, share: 0.1,
  effect: none, scale: 10.0, fraction: unif(0.1), signal: 'on', order: paper, keep_rows: false,
  normalize: all}
grid:
- share: [0.1, 0.2, 0.3]
  effect: [add(1), add(10), add(100)]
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
