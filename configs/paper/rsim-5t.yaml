# Yuan and Wang (2023), Fig 5a-b: the FDR and sensitivity of Welch's t test.
name: paper-rsim-5t
scenario: compositional
task: differential
test: welch
iterations: 500
methods:
  - {name: rsim, variant: scripts}
  - {name: rsim, variant: authors}
  - rsim
  - none
  - css
  - med_deseq
  - tmm
  - tss
  - uq_edger
  - gmpr_original
templates:
  # Substitutes for the paper's branch of a phylogenetic tree (1,081 taxa), with 1,040 taxa.
  clade: {dataset: he, clade: Proteobacteria, without_clade: Deltaproteobacteria}
simulation:
  pick: random
  share: 0.1
  signal: on  # the paper has no runs without the effect
  order: paper  # group 1 first, as in the authors' scripts
grid:  # add(L) and scale L, with fractions around 1/L in group 1 and 10/L in group 2
  - {n: [100, 200, 300], effect: add(100), scale: 100, fraction: "logn(-4.605170, -2.302585, 0.01)"}
  - {n: [100, 200, 300], effect: add(200), scale: 200, fraction: "logn(-5.298317, -2.995732, 0.01)"}
  - {n: [100, 200, 300], effect: add(300), scale: 300, fraction: "logn(-5.703782, -3.401197, 0.01)"}
