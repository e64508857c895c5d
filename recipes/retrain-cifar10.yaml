format: 1
kind: retraining
about: Weiss and Tonella's retraining study on CIFAR-10, with one approach of each family, and cross-check.
data: cifar10
model: cifar-cnn
training: {epochs: 20, min_steps: 1, batch_size: 32, lr: 0.001, schedule: constant, validation: 0.1}
shifted: 3
sizes: 1000
seeds: 10
strategies:
  - random
  - deepgini
  - cross-check
  - {name: dsa, sample: 0.3, layer: features.5}
  - {name: nac, threshold: 0.75, layer: [features.1, features.2, features.4, features.5], order: additional}
