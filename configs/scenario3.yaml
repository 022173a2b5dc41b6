# Scenario 3 of Wang, Sun and Luan (2024): the disease differs between the two studies.
# It runs offline on the built-in, synthetic templates; paper/scenario3.yaml uses the real ones.
scenario: disease_model
seed: 1
iterations: 20               # raise it and run again: only the new ones are computed
methods: study               # the paper's 22 and rsim; or a list such as [tss, tmm+log+bmc]
grid:                        # every combination is run
  overlap: [2, 4, 6, 8, 10]  # disease taxa that the two studies have in common
  ed: [1.02, 1.04, 1.06]     # the fold change of each disease taxon
simulation:
  controls: 50
  cases: 50
  depth: 1e6                 # reads in each sample
  concentration: 1e6         # the higher, the more similar the subjects of one group
  disease_taxa:              # cases have more of the first five and less of the last five
    - Eubacterium_ventriosum
    - Sellimonas_intestinalis
    - Megamonas_funiformis
    - Butyricimonas_synergistica
    - Prevotella_copri
    - Firmicutes_bacterium_CAG_238
    - Parabacteroides_johnsonii
    - Veillonella_sp_T11011_6
    - Firmicutes_bacterium_CAG_95
    - Solobacterium_moorei
classifier: {name: forest, trees: 1000, tuning: oob}   # `tuning: cv` is the paper's slower protocol
pairing: study               # as in the paper, a method may see the unlabelled test table
