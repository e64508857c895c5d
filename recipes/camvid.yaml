format: 1
kind: comparison
about: Segmenting CamVid's road scenes, up to 100 masks. Name its folder as data.source.
data:
  source: CamVid
  task: segmentation
  ignore: 11
  classes: [sky, building, pole, road, pavement, tree, sign, fence, car, pedestrian, cyclist]
model: unet
strategies: [random, auto, entropy, bald]
seeds: 3
initial: 20
query_size: 20
budget: 100
