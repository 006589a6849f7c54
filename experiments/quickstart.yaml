# A small Transformer on the generated English-German corpus: seconds on one core, and no network.
model:
  layers: 2
  d_model: 64
  d_ff: 128
  heads: 4
  dropout: 0.0
data:
  vocab_size: 500
  batch_tokens: 512
optim:
  lr: 0.004
  warmup: 100
  schedule: linear
decode:
  extra_length: 10
  while_training: false
trainer:
  max_steps: 600
  val_check_interval: 100
  log_every_n_steps: 25
