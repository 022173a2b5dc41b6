name: paper-rsim-2abc
scenario: compositional
task: factors
seed: 1
iterations: 1
methods: ['rsim:eta=0.2:variant=authors', 'rsim:eta=0.25:variant=authors', 'rsim:eta=0.22:variant=authors',
  'rsim:eta=0.2', 'rsim:eta=0.25', 'rsim:eta=0.22', css, med_deseq, tmm, tss, uq_edger,
  gmpr_original, oracle]
plugins: []
simulation: {template: he, n: 500, split: random, balance: 0.5, pick: random, share: 0.1,
  effect: none, scale: 1, fraction: unif(0), signal: 'on', order: paper, keep_rows: true,
  normalize: all}
grid:
- effect: [add(1), add(10), add(100)]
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
