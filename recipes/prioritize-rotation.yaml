format: 1
kind: prioritization
about: "Regression: find the rotated Fashion-MNIST items whose angle is off by over 10 degrees."
data:
  source: rotated-fashion-mnist
  limit: 5000
model: cnn
training: {epochs: 6}
tolerance: 10
strategies: [random, mc-variance, bayesian-head, lsa, mdsa]
seeds: 3
