# Four simulated studies of one disease, to try `compare` and `predict` on:
#   normbench simulate studies.yaml --out sim
scenario: population
iterations: 1
grid:
  ep: [0.2, 0.5, 0.8]        # three training studies, each further from the test study
simulation:
  controls: 40
  cases: 40
  depth: 50000
  concentration: 1000        # between-subject variation
  ed: 1.6
  disease_taxa: 30
