name: paper-rsim-s1
scenario: compositional
task: factors
seed: 1
iterations: 500
methods: ['rsim:eta=0:variant=authors', 'rsim:variant=authors', 'rsim:eta=0.02:variant=authors',
  'rsim:eta=0.03:variant=authors', 'rsim:eta=0.04:variant=authors', 'rsim:eta=0.05:variant=authors',
  'rsim:eta=0.06:variant=authors', 'rsim:eta=0.07:variant=authors', 'rsim:eta=0.08:variant=authors',
  'rsim:eta=0.09:variant=authors', 'rsim:eta=0.1:variant=authors', 'rsim:eta=0', rsim,
  'rsim:eta=0.02', 'rsim:eta=0.03', 'rsim:eta=0.04', 'rsim:eta=0.05', 'rsim:eta=0.06',
  'rsim:eta=0.07', 'rsim:eta=0.08', 'rsim:eta=0.09', 'rsim:eta=0.1', 'rsim:eta=0.1:gamma=0.5:variant=authors',
  'rsim:eta=0.1:gamma=0.55:variant=authors', 'rsim:eta=0.1:gamma=0.6:variant=authors',
  'rsim:eta=0.1:gamma=0.65:variant=authors', 'rsim:eta=0.1:gamma=0.7:variant=authors',
  'rsim:eta=0.1:gamma=0.75:variant=authors', 'rsim:eta=0.1:gamma=0.85:variant=authors',
  'rsim:eta=0.1:gamma=0.9:variant=authors', 'rsim:eta=0.1:gamma=0.95:variant=authors',
  'rsim:eta=0.1:gamma=0.5', 'rsim:eta=0.1:gamma=0.55', 'rsim:eta=0.1:gamma=0.6', 'rsim:eta=0.1:gamma=0.65',
  'rsim:eta=0.1:gamma=0.7', 'rsim:eta=0.1:gamma=0.75', 'rsim:eta=0.1:gamma=0.85',
  'rsim:eta=0.1:gamma=0.9', 'rsim:eta=0.1:gamma=0.95']
plugins: []
simulation: {template: he, n: 500, split: random, balance: 0.5, pick: random, share: 0.1,
  effect: none, scale: 10.0, fraction: unif(0), signal: 'on', order: paper, keep_rows: false,
  normalize: all}
grid:
- pick: [random]
  effect: [fold1(2)]
- pick: [top]
  effect: [fold(1/3), 'cfold(1, 100)']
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
