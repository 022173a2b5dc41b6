# Yuan and Wang (2023), S4 Fig: size factors against a spike-in (metric bias; spread tells more).
# The authors' script stops at its gamma of 0.8; 0.3 is the value that it evidently meant to pass.
name: paper-rsim-s4
scenario: compositional
task: factors
iterations: 1
methods:
  - {name: rsim, variant: authors, eta: 0.43, gamma: 0.3}
  - {name: rsim, eta: 0.43, gamma: 0.3}
  - none
  - css
  - med_deseq
  - tmm
  - tss
  - uq_edger
  - gmpr_original
templates:
  staemmler: {dataset: staemmler, spike_in: AF323500XXXX}  # Salinibacter ruber
simulation:
  order: paper  # the file's order
