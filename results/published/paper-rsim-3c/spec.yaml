name: paper-rsim-3c
scenario: compositional
task: ordination
seed: 1
iterations: 1
methods: ['rsim:variant=authors', rsim, none, css, med_deseq, tmm, tss, uq_edger,
  gmpr_original, 'rarefy:depth=5000']
plugins: []
simulation: {template: vangay, n: all, split: 'depth(5000, 10000)', balance: 0.5,
  pick: random, share: 0.1, effect: none, scale: 1, fraction: none, signal: both,
  order: paper, keep_rows: false, normalize: all}
grid:
- {}
templates:
  vangay:
    dataset: vangay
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
    subset:
      condition: [KarenThai]
    spike_in: null
    covariate: null
distance: euclidean
own_scale: [css, gmpr_original]
