format: 1
kind: comparison
about: Five strategies on scikit-learn's digits. No download; about two minutes.
data: digits
model: mlp
strategies: [random, deepgini, entropy, bald, surprise]
seeds: 8
initial: 30
query_size: 30
budget: 180
