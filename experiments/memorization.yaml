# Dong et al. 2021: recall a random bit for each token of 500 texts, with the paper's model.
# The texts are the generated corpus's; for your own, set data.path and data.tgt.
model:
  layers: 6
  d_model: 250
  d_ff: 250  # for variants that turn the FFN on
  heads: 2
  ffn: none
  positions: none
  dropout: 0.0
  label_smoothing: 0.0
data:
  task: memorization
  batch_tokens: 512
optim:
  lr: 0.0005
  warmup: 50
  schedule: linear
trainer:
  max_steps: 400
  val_check_interval: 100
