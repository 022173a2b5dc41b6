name: paper-rsim-s3
scenario: compositional
task: factors
seed: 1
iterations: 500
methods: ['rsim:variant=authors', rsim]
plugins: []
simulation: {template: he, n: 500, split: random, balance: 0.5, pick: random, share: 0.1,
  effect: fold1(2), scale: 10.0, fraction: unif(0), signal: 'on', order: paper, keep_rows: true,
  normalize: all}
grid:
- effect: [fold1(1), fold1(2), fold1(3), fold1(4), fold1(5), fold1(6), fold1(7), fold1(8),
    fold1(9), fold1(10)]
- balance: [0.1, 0.2, 0.3, 0.4]
- n: [50, 100, 300, 500]
- share: [0.1, 0.2, 0.3, 0.4]
  keep_rows: [false]
templates:
  he:
    dataset: he
    counts: []
    metadata: null
    where: {}
    min_depth: 1001.0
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
