# The paper's base model at a quarter of the width and half the depth, for about five epochs.
# The rate follows the paper's formula, so rows that change d_model change it too.
model:
  layers: 3
  d_model: 128
  d_ff: 512
data:
  path: bentrevett/multi30k
  vocab_size: 4000
  batch_tokens: 1024
optim:
  warmup: 800
  schedule: linear
decode:
  while_training: false
trainer:
  max_steps: 2400
  val_check_interval: 480
