# Your own cohorts. Fill in the files and columns; paths are relative to this file.
# `normbench compare` does the same without a spec.
scenario: cohorts
iterations: 1                # further ones change only the forest's seed
methods: [compare]           # the default of `compare`; or a list, such as [tss, log@ensemble]
data:
  counts: counts.tsv         # taxa in rows; or a list of tables, joined on their taxa
  metadata: samples.tsv      # one row for each sample
  study: study               # columns and levels of the metadata
  outcome: condition
  case: case
  # subject: subject         # needed when a subject has several samples
  # where: {country: [DE, FR]}
design: loso                 # leave one study out; or pairwise, or within (cross-validation)
classifier: {name: forest, trees: 1000, tuning: none}
pairing: frozen              # methods learn from the training samples alone, as in deployment
