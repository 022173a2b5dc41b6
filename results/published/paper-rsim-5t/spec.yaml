name: paper-rsim-5t
scenario: compositional
task: differential
seed: 1
iterations: 500
methods: ['rsim:variant=scripts', 'rsim:variant=authors', rsim, none, css, med_deseq,
  tmm, tss, uq_edger, gmpr_original]
plugins: []
simulation: {template: clade, n: all, split: random, balance: 0.5, pick: random, share: 0.1,
  effect: none, scale: 1, fraction: none, signal: 'on', order: paper, keep_rows: false,
  normalize: all}
grid:
- n: [100, 200, 300]
  effect: [add(100)]
  scale: [100.0]
  fraction: ['logn(-4.60517, -2.302585, 0.01)']
- n: [100, 200, 300]
  effect: [add(200)]
  scale: [200.0]
  fraction: ['logn(-5.298317, -2.995732, 0.01)']
- n: [100, 200, 300]
  effect: [add(300)]
  scale: [300.0]
  fraction: ['logn(-5.703782, -3.401197, 0.01)']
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
