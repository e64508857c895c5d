format: 1
kind: prioritization
about: Byun et al.'s confidence, uncertainty and surprise on MNIST.
data: mnist
model: cnn
training: {epochs: 5, batch_size: 64, validation: 0.1}
seeds: 3
strategies:
  - entropy
  - {name: mc-entropy, passes: 10}
  - {name: mc-entropy, passes: 100}
  - bayesian-head
  - {name: dsa, sample: 0.3}
