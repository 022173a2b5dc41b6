# Do per-taxon tests find the differential taxa, and no others, at a false discovery rate of 0.1?
# A method whose FDR is too high ranks last on sensitivity. Offline, on the built-in template.
name: fdr
scenario: compositional
task: differential      # metrics: fdr, sensitivity
iterations: 30
methods: [rsim, none, tss, css, tmm, rle, gmpr, clr, oracle]
test: auto              # Welch's t for groups, Pearson's r for a continuous variable
simulation:
  n: 200
  pick: random
  share: 0.1
grid:                   # each point also runs with its effect off
  # Two groups. Group 1 gains microbes, and is read a tenth as deeply.
  - {effect: add(100), scale: 100, fraction: "logn(-4.6, -2.3, 0.01)"}
  # The gain grows with a continuous variable, and depth drops where that is above its mean.
  - {effect: cadd(50), fraction: step}
