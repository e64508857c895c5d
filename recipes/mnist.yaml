format: 1
kind: comparison
about: Four strategies on MNIST, up to 500 labels.
data:
  source: mnist
  limit: 10000
model: cnn
strategies: [random, deepgini, margin, bald]
seeds: 3
initial: 100
query_size: 100
budget: 500
