name: paper-rsim-6
scenario: compositional
task: differential
seed: 1
iterations: 1
methods: ['rsim:eta=0:variant=authors', 'rsim:eta=0', none, css, med_deseq, tmm, tss,
  uq_edger, gmpr_original]
plugins: []
simulation: {template: caporaso, n: all, split: 'depth(10000, 20000)', balance: 0.5,
  pick: random, share: 0.1, effect: none, scale: 1, fraction: none, signal: both,
  order: paper, keep_rows: false, normalize: scored}
grid:
- {}
templates:
  caporaso:
    dataset: caporaso
    counts: []
    metadata: null
    where:
      condition: [R_palm]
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
test: welch
