# How well does a regressor trained on one simulated population predict a continuous phenotype in
# another, after each normalization? Offline, on the built-in templates.
scenario: population         # or batch, disease_model
outcome_type: continuous     # metrics: spearman, rmse, mae, r2
iterations: 10
methods: [tss, tmm, clr, rank, bmc, combat, tmm+log+bmc]
grid:
  ep: [0, 0.2, 0.6]          # mixing weight of the other population
  ed: [2, 4]                 # fold change of each disease taxon from phenotype 0 to 1
simulation:
  controls: 50               # each study has controls + cases samples
  cases: 50
  concentration: 1000        # the lower, the larger the between-subject variation
classifier: {name: forest, trees: 500, tuning: none}
pairing: frozen              # methods learn from the training samples alone, as in deployment
