# Do PERMANOVA and MiRKAT find a difference between groups that differ only in depth?
# Every rejection is false, so a rate near 0.05 is right. Offline, on the built-in template.
# To check your own table, set `n: all` and add:
#   templates:
#     mine: {counts: counts.tsv}
name: type1
scenario: compositional
task: association       # metrics: permanova_reject, mirkat_reject
iterations: 100         # a rate near 0.05 then has a standard error of 0.02
methods: [rsim, none, tss, css, tmm, rle, gmpr, uq, rarefy]
distance: euclidean     # or bray, manhattan
simulation:
  n: 200
  split: random         # or depth: the deeper half against the shallower
grid:
  fraction: [none, rarefy(3)]   # group 1 keeps all of its reads, or a third
