format: 2
kind: prioritization
about: ''
data:
  source: set.npz
  label: null
  id: null
  inputs: null
  guesses: null
  decimal: null
  encoding: null
  sheet: null
  header: null
  separator: null
  test: null
  classes: null
  task: null
  ignore: null
  path: null
  limit: null
  test_limit: null
model: mlp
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
  epochs: 1
  min_steps: 20
  max_steps: 100000
  batch_size: 64
  lr: 0.01
  weight_decay: 0.0
  schedule: cosine
  validation: 0.0
  augment: false
trainer: {}
outputs: logits
