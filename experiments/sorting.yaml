# Dong et al. 2021: sort 8 symbols of 10. The model and the 1,000 examples are the paper's.
model:
  layers: 6
  d_model: 48
  d_ff: 48  # for variants that turn the FFN on
  heads: 2
  ffn: none
  positions: {class_path: learned, init_args: {length: 8}}
  dropout: 0.0
  label_smoothing: 0.0
data:
  task: sorting
  batch_tokens: 400
optim:
  lr: 0.003
  warmup: 100
  schedule: linear
trainer:
  max_steps: 1300
  val_check_interval: 325
