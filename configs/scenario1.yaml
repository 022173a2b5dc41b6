# Scenario 1 of Wang, Sun and Luan (2024): training and test come from different populations.
# It runs offline on the built-in, synthetic templates; paper/scenario1.yaml uses the real ones.
scenario: population
seed: 1
iterations: 14               # raise it and run again: only the new ones are computed
methods: study               # the paper's 22 and rsim; or a list such as [tss, tmm+log+bmc]
grid:                        # every combination is run
  ep: [0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.4, 0.6, 0.8, 1]  # mixing weight of the other population
  ed: [1.02, 1.04, 1.06]     # the fold change of each disease taxon
simulation:
  controls: 50
  cases: 50
  depth: 1e6                 # reads in each sample
  concentration: 1e6         # the higher, the more similar the subjects of one group
  disease_taxa:              # cases have more of the first five and less of the last five
    - Bacteroides_sp_CAG_530
    - Ruminococcus_torques
    - Haemophilus_pittmaniae
    - Faecalibacterium_prausnitzii
    - Ruthenibacterium_lactatiformans
    - Parasutterella_excrementihominis
    - Veillonella_dispar
    - Enterobacter_mori
    - Veillonella_atypica
    - Oscillibacter_sp_CAG_241
classifier: {name: forest, trees: 1000, tuning: oob}   # `tuning: cv` is the paper's slower protocol
pairing: study               # as in the paper, a method may see the unlabelled test table
