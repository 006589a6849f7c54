# The tiny Transformer on Multi30k, English to German, for about five epochs.
model:
  layers: 4
  d_model: 128
  d_ff: 256
  heads: 4
  dropout: 0.0
data:
  path: bentrevett/multi30k
  vocab_size: 4000
  batch_tokens: 1024
optim:
  lr: 0.003
  warmup: 400
  schedule: linear
decode:
  alpha: 1.2  # so short a training ends sentences too early
  while_training: false
trainer:
  max_steps: 2400
  val_check_interval: 480
