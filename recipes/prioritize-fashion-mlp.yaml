format: 1
kind: prioritization
about: deepgini, second-opinion and cross-check on a well-fitted MLP for Fashion-MNIST.
data: fashion-mnist
model: mlp
training: {epochs: 30, batch_size: 256, lr: 0.002}
shifted: 3
seeds: 3
strategies: [deepgini, second-opinion, cross-check]
