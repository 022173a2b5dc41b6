# Scenario 2 of Wang, Sun and Luan (2024): the training study has a batch effect.
# At full size on the real templates, which are downloaded on first use. Try --dry-run first.
name: paper-scenario2
scenario: batch
seed: 1
iterations: 100
methods: study               # the paper's 22 and rsim
grid:                        # two blocks, each crossed by itself
  - sev_mean: [0]            # reads added to every count of the training study
    sev_var: [1, 2, 4]       # the factor on its variances
    ed: [1.02, 1.04, 1.06]   # the fold change of each disease taxon
  - sev_mean: [500, 1000]
    sev_var: [1]
    ed: [1.02, 1.04, 1.06]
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
templates:                   # a population is the pooled reads of these samples
  test: {dataset: crc, where: {study: FengQ_2015, condition: control}}
classifier: {name: forest, trees: 1000, tuning: oob}   # `tuning: cv` is the paper's slower protocol
pairing: study               # as in the paper, a method may see the unlabelled test table
