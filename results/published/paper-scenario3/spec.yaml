name: paper-scenario3
scenario: disease_model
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
  disease_taxa: [Eubacterium_ventriosum, Sellimonas_intestinalis, Megamonas_funiformis,
    Butyricimonas_synergistica, Prevotella_copri, Firmicutes_bacterium_CAG_238, Parabacteroides_johnsonii,
    Veillonella_sp_T11011_6, Firmicutes_bacterium_CAG_95, Solobacterium_moorei]
  overlap: 2
grid:
- overlap: [2, 4, 6, 8, 10]
  ed: [1.02, 1.04, 1.06]
templates:
  train: null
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
