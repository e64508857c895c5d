format: 1
kind: prioritization
about: The IMDB study's transformer on Banking77. Run it in the folder with train.csv and test.csv.
data: {source: train.csv, test: test.csv}
model: transformer
shifted: 3
seeds: 3
strategies:
  - random
  - deepgini
  - entropy
  - least-confidence
  - margin
  - variation-ratio
  - second-opinion
  - dsa
  - mdsa
  - {name: nac, threshold: 0.75, layer: [features.2, features.5], order: additional}
