# Do PERMANOVA and MiRKAT find a real rise in abundance that sequencing hides?
# Each condition also runs with its effect off, and a method that rejects too often there ranks
# last on power. Offline, on the built-in template.
name: power
scenario: compositional
task: association       # metrics: permanova_reject, mirkat_reject
iterations: 50
methods:
  - {name: rsim, eta: [0.01, 0.05]}   # a list sweeps a parameter
  - none
  - tss
  - css
  - tmm
  - rle
  - gmpr
  - rarefy
  - oracle              # knows which taxa differ; shown but not ranked
simulation:
  n: 200
  pick: top             # the most abundant ...
  share: 0.1            # ... tenth of the taxa
grid:
  # Group 1 has k times as much of them, and about 1/k of its microbes are read.
  - {effect: fold(2), fraction: "logn(-0.7, 0, 0.05)"}
  - {effect: fold(5), fraction: "logn(-1.6, 0, 0.05)"}
