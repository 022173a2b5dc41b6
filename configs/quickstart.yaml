# A first run, offline and in under a minute: how well does a classifier trained on one
# simulated population predict disease in another, after each normalization?
scenario: population         # or batch, disease_model, cohorts, compositional
seed: 1
iterations: 5                # raise it and run again: only the new ones are computed
methods: [tss, uq, tmm, clr, log, std, blom, bmc, limma, rsim, tmm+log+bmc]  # `normbench methods`
grid:                        # every combination is run
  ep: [0, 0.1, 0.4]          # the other population's proportion in the training study
  ed: [1.02, 1.06]           # the fold change of each disease taxon
simulation:
  controls: 50
  cases: 50
  disease_taxa: 10           # drawn afresh in each iteration; or a list of names
classifier: {name: forest, trees: 500, tuning: none}   # or logistic, or a scikit-learn class
