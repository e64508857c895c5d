format: 1
kind: prioritization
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
shifted: null
sizes:
- 100
- 1000
tolerance: null
weights: null
training:
  min_steps: 20
  epochs: 1
trainer: null
outputs: logits
jobs: 1
