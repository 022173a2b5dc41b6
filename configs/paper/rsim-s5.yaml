# Yuan and Wang (2023), S5 Fig: whether PCoA shows a binary or a continuous latent variable that
# sequencing hides. The proportions are those of the authors' scripts, not of the caption.
name: paper-rsim-s5
scenario: compositional
task: ordination
iterations: 1
methods:
  - {name: rsim, variant: scripts, eta: 0}
  - {name: rsim, variant: authors, eta: 0}
  - {name: rsim, eta: 0}
  - none
  - css
  - med_deseq
  - tmm
  - tss
  - uq_edger
  - gmpr_original
  - rarefy:depth=5000
own_scale: [css, gmpr_original]  # the paper does not rescale these two before log(x + 1)
templates:
  he: {dataset: he}
simulation:
  n: all
  pick: top
  signal: on  # the paper has no runs without the effect
  order: paper  # group 1 first, as in the authors' scripts
grid:
  - {share: 0.25, effect: fold(50), scale: 20, fraction: "logn(-3, 0, 0.25)"}
  - {share: 0.01, effect: "cfold(5, 500)", fraction: inverse}
