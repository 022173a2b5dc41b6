# Per-taxon tests on effects implanted in 200 gut samples, 16S sequence variants (docs/differential.md).
name: differential-he
scenario: implanted
iterations: 100
methods: tests
data: {dataset: he, min_depth: 1000, min_total: 100}
grid:
  - effect: [none, depth, richness, increase, weak, both, bloom, prevalence, increase+depth]
    groups: ["100:100", "30:170"]
    generator: multinomial
  - effect: [none, depth, richness, increase, weak, both, bloom, prevalence, increase+depth]
    groups: "70:130"
    generator: lognormal
