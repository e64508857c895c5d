format: 1
kind: retraining
about: Weiss and Tonella's retraining study on IMDB, with one approach of each family, and cross-check.
data: imdb
model: transformer
training: {epochs: 10, min_steps: 1, batch_size: 32, lr: 0.001, schedule: constant, validation: 0.1}
shifted: 3
sizes: 2500
seeds: 10
strategies:
  - random
  - deepgini
  - cross-check
  - {name: variation-ratio, passes: 200}
  - {name: dsa, sample: 0.3, layer: features.5}
  - {name: nac, threshold: 0.75, layer: [features.2, features.5], order: additional}
