# Scenario 1 with realistic between-subject variation; at the paper's 1e6 there is almost none.
# The concentration is the maximum-likelihood estimate of one Dirichlet-multinomial concentration
# for the controls of FengQ_2015 and GuptaA_2019, each study's mean held at its template: 15.9
# (alone, 19.8 and 7.7). `python -m benchmarks.fit_concentration` fits it.
# The paper's fold changes are undetectable at that variation, so two larger ones are added.
name: paper-scenario1-fitted
scenario: population
seed: 1
iterations: 25
methods: study               # the paper's 22 and rsim
grid:                        # every combination is run
  ep: [0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.4, 0.6, 0.8, 1]  # mixing weight of the other population
  ed: [1.06, 2, 4]           # the fold change of each disease taxon
simulation:
  controls: 50
  cases: 50
  depth: 1e6                 # reads in each sample
  concentration: 16          # the higher, the more similar the subjects of one group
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
templates:                   # a population is the pooled reads of these samples
  train: {dataset: crc, where: {study: GuptaA_2019, condition: control}}
  test: {dataset: crc, where: {study: FengQ_2015, condition: control}}
classifier: {name: forest, trees: 1000, tuning: oob}   # `tuning: cv` is the paper's slower protocol
pairing: study               # as in the paper, a method may see the unlabelled test table
