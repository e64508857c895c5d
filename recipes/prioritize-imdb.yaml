format: 1
kind: prioritization
about: Weiss and Tonella's 39 approaches on IMDB, with random, second-opinion and cross-check.
data: imdb
model: transformer
training: {epochs: 10, min_steps: 1, batch_size: 32, lr: 0.001, schedule: constant, validation: 0.1}
shifted: 3
seeds: 3
strategies:
  - random
  - deepgini
  - entropy
  - least-confidence
  - margin
  - {name: variation-ratio, passes: 200}
  - cross-check
  - {name: second-opinion, layer: &surprise features.5}
  - {name: dsa, sample: 0.3, layer: *surprise}
  - {name: dsa, sample: 0.3, layer: *surprise, order: additional}
  - {name: lsa, layer: *surprise}
  - {name: lsa, layer: *surprise, order: additional}
  - {name: mdsa, layer: *surprise}
  - {name: mdsa, layer: *surprise, order: additional}
  - {name: mlsa, layer: *surprise}
  - {name: mlsa, layer: *surprise, order: additional}
  - {name: mmdsa, layer: *surprise}
  - {name: mmdsa, layer: *surprise, order: additional}
  - {name: nac, layer: &coverage [features.2, features.5]}
  - {name: nac, layer: *coverage, order: additional}
  - {name: nac, threshold: 0.75, layer: *coverage}
  - {name: nac, threshold: 0.75, layer: *coverage, order: additional}
  - {name: kmnc, layer: *coverage}
  - {name: kmnc, layer: *coverage, order: additional}
  - {name: nbc, layer: *coverage}
  - {name: nbc, layer: *coverage, order: additional}
  - {name: nbc, stds: 0.5, layer: *coverage}
  - {name: nbc, stds: 0.5, layer: *coverage, order: additional}
  - {name: nbc, stds: 1, layer: *coverage}
  - {name: nbc, stds: 1, layer: *coverage, order: additional}
  - {name: snac, layer: *coverage}
  - {name: snac, layer: *coverage, order: additional}
  - {name: snac, stds: 0.5, layer: *coverage}
  - {name: snac, stds: 0.5, layer: *coverage, order: additional}
  - {name: snac, stds: 1, layer: *coverage}
  - {name: snac, stds: 1, layer: *coverage, order: additional}
  - {name: tknc, layer: *coverage}
  - {name: tknc, layer: *coverage, order: additional}
  - {name: tknc, k: 2, layer: *coverage}
  - {name: tknc, k: 2, layer: *coverage, order: additional}
  - {name: tknc, k: 3, layer: *coverage}
  - {name: tknc, k: 3, layer: *coverage, order: additional}
