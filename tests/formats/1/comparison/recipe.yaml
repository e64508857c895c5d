format: 1
kind: comparison
about: ''
data:
  source: set.npz
  label: null
  id: null
  inputs: null
  decimal: null
  test: null
  classes: null
  task: null
  path: null
  limit: null
  test_limit: null
model: null
strategies:
- random
- bald(passes=3)
seeds: 1
jobs: 1
initial: 5
query_size: 5
budget: 10
target: null
plateau: null
holdout: null
noise: 0.0
warm_start: false
semi_supervised: false
ensemble: 1
training:
  min_steps: 20
  epochs: 1
trainer: null
outputs: logits
