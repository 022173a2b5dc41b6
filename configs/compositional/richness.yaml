# What if one group has fewer rare taxa? RSim scales by rare taxa, so this is its hard case: it
# then makes false discoveries among common taxa. Offline, on the built-in template.
name: richness
scenario: compositional
task: differential      # --set task=factors shows the bias behind the false discoveries
iterations: 30
methods: [rsim, none, tss, css, tmm, rle, gmpr, clr, oracle]
simulation:
  n: 300
  fraction: unif(0.5)
grid:                   # each point also runs with its effect off
  # Each sample of group 1 loses this proportion of its rare taxa (prevalence under 10%).
  effect: [lose(0.25), lose(0.5), lose(0.75)]
