name: paper-rsim-s2-welch
scenario: compositional
task: differential
seed: 1
iterations: 500
methods: ['rsim:eta=0:variant=authors', 'rsim:eta=0.05:variant=authors', 'rsim:eta=0.1:variant=authors',
  'rsim:eta=0.15:variant=authors', 'rsim:eta=0.2:variant=authors', 'rsim:eta=0.25:variant=authors',
  'rsim:eta=0.3:variant=authors', 'rsim:eta=0.35:variant=authors', 'rsim:eta=0.4:variant=authors',
  'rsim:eta=0.45:variant=authors', 'rsim:eta=0.5:variant=authors', 'rsim:eta=0', 'rsim:eta=0.05',
  'rsim:eta=0.1', 'rsim:eta=0.15', 'rsim:eta=0.2', 'rsim:eta=0.25', 'rsim:eta=0.3',
  'rsim:eta=0.35', 'rsim:eta=0.4', 'rsim:eta=0.45', 'rsim:eta=0.5', 'rsim:gamma=0:variant=authors',
  'rsim:gamma=0.1:variant=authors', 'rsim:gamma=0.2:variant=authors', 'rsim:gamma=0.3:variant=authors',
  'rsim:gamma=0.4:variant=authors', 'rsim:gamma=0.5:variant=authors', 'rsim:gamma=0.6:variant=authors',
  'rsim:gamma=0.7:variant=authors', 'rsim:variant=authors', 'rsim:gamma=0.9:variant=authors',
  'rsim:gamma=0', 'rsim:gamma=0.1', 'rsim:gamma=0.2', 'rsim:gamma=0.3', 'rsim:gamma=0.4',
  'rsim:gamma=0.5', 'rsim:gamma=0.6', 'rsim:gamma=0.7', rsim, 'rsim:gamma=0.9']
plugins: []
simulation: {template: clade, n: 100, split: random, balance: 0.5, pick: random, share: 0.1,
  effect: add(100), scale: 100.0, fraction: 'logn(-4.60517, -2.302585, 0.01)', signal: 'on',
  order: paper, keep_rows: false, normalize: all}
grid:
- {}
templates:
  clade:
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
    clade: [Proteobacteria]
    without_clade: [Deltaproteobacteria]
    subset: {}
    spike_in: null
    covariate: null
test: welch
