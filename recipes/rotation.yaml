format: 1
kind: comparison
about: "Regression: RMSE against labels, for the angle of rotated Fashion-MNIST items."
data:
  source: rotated-fashion-mnist
  limit: 5000
model: cnn
strategies: [random, mc-variance, bayesian-head, lsa]
seeds: 3
initial: 200
query_size: 200
budget: 600
