# Per-taxon tests on effects implanted in 200 gut samples of eight studies, shotgun species (docs/differential.md).
name: differential-crc
scenario: implanted
iterations: 100
methods: tests
data: {dataset: crc}
grid:
  - effect: [none, depth, richness, increase, weak, both, bloom, prevalence, increase+depth]
    groups: ["100:100", "30:170"]
    generator: multinomial
  - effect: [none, depth, richness, increase, weak, both, bloom, prevalence, increase+depth]
    groups: "70:130"
    generator: lognormal
