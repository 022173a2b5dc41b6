name: paper-rsim-5r
scenario: compositional
task: differential
seed: 1
iterations: 500
methods: ['rsim:variant=scripts', 'rsim:variant=authors', rsim, none, css, med_deseq,
  tmm, tss, uq_edger, gmpr_original]
plugins: []
simulation: {template: clade, n: all, split: random, balance: 0.5, pick: random, share: 0.1,
  effect: none, scale: 1, fraction: step, signal: 'on', order: paper, keep_rows: false,
  normalize: all}
grid:
- n: [200, 350, 500]
  effect: [cadd(50), cadd(100), cadd(150)]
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
test: pearson
