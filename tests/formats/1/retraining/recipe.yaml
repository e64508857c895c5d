format: 1
kind: retraining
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
sizes: 4
seeds: 1
shifted: null
warm_start: false
weights: null
training:
  min_steps: 20
  epochs: 1
retraining: null
trainer: null
outputs: logits
jobs: 1
