name: paper-scenario1
scenario: population
task: prediction
seed: 1
iterations: 100
methods: [tss, uq, med, css, tmm, rle, gmpr, clr, log, ast, std, rank, blom, npn,
  logcpm, vst, qn, fsqn, bmc, limma, combat, conqur, rsim]
plugins: []
simulation:
  ed: 1.04
  controls: 50
  cases: 50
  depth: 1000000
  concentration: 1000000.0
  disease_taxa: [Bacteroides_sp_CAG_530, Ruminococcus_torques, Haemophilus_pittmaniae,
    Faecalibacterium_prausnitzii, Ruthenibacterium_lactatiformans, Parasutterella_excrementihominis,
    Veillonella_dispar, Enterobacter_mori, Veillonella_atypica, Oscillibacter_sp_CAG_241]
  ep: 0.1
grid:
- ep: [0.0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.4, 0.6, 0.8, 1.0]
  ed: [1.02, 1.04, 1.06]
templates:
  train:
    dataset: crc
    counts: []
    metadata: null
    where:
      study: [GuptaA_2019]
      condition: [control]
    min_depth: 0
    min_taxa: 0
    samples_in_rows: false
    sheet: null
    level: null
    decimal: null
    rename_duplicates: false
  test:
    dataset: crc
    counts: []
    metadata: null
    where:
      study: [FengQ_2015]
      condition: [control]
    min_depth: 0
    min_taxa: 0
    samples_in_rows: false
    sheet: null
    level: null
    decimal: null
    rename_duplicates: false
classifier: {name: forest, trees: 1000, tuning: oob, mtry: null}
pairing: study
shuffle_labels: false
test_case_share: null
