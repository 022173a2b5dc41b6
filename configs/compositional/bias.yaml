# Do size factors recover the sampling fractions when one group gains microbes?
# Offline, on the built-in template. For your own table, add:
#   templates:
#     mine: {counts: counts.tsv}
name: bias
scenario: compositional
task: factors           # metrics: bias, spread, misclassification
iterations: 20
# The oracle knows which taxa differ; it is shown but not ranked.
methods: [rsim, tss, css, tmm, rle, gmpr, uq, med, oracle]
simulation:
  n: 200                # samples drawn from the template; half are group 1
  pick: random          # which taxa differ: random, or top (the most abundant)
  scale: 10             # microbes for each read of the template
  fraction: unif(0.1)   # each sample's sampling fraction, from 0.1 to 1
grid:                   # crossed; each point also runs with its effect off
  share: [0.1, 0.3]             # of the taxa
  effect: [add(1), add(100)]    # they gain Poisson(L) in group 1
