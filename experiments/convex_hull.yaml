# Dong et al. 2021: which of 10 points are corners of their convex hull? The model and the 10,000
# examples are the paper's.
model:
  layers: 6
  d_model: 84
  d_ff: 84  # for variants that turn the FFN on
  heads: 3
  ffn: none
  positions: none
  dropout: 0.0
  label_smoothing: 0.0
data:
  task: convex_hull
  batch_tokens: 500
optim:
  lr: 0.001
  warmup: 100
  schedule: linear
trainer:
  max_steps: 2000
  val_check_interval: 500
