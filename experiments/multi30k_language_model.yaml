# A decoder alone, on the German side of Multi30k, scored by perplexity.
model:
  layers: 4
  d_model: 128
  d_ff: 512
  heads: 4
  label_smoothing: 0.0
data:
  task: language_model
  path: bentrevett/multi30k
  tgt: de
  vocab_size: 4000
  batch_tokens: 1024
optim:
  lr: 0.003
  warmup: 300
  schedule: linear
trainer:
  max_steps: 2000
  val_check_interval: 400
