# The best Multi30k model that we found within 3M parameters and half an hour on two cores.
# It reads lowercased, tokenized text, as published results do; docs/results.md names the files.
model:
  layers: 4
  decoder: {layers: 3}
  d_model: 160
  d_ff: 256
  heads: 4
  positions: rotary
  norm: pre
  ffn: swiglu
  dropout: 0.2
  token_dropout: 0.15
data:
  path: multi30k-tokenized
  vocab_size: 6000
  batch_tokens: 2048
optim:
  lr: 0.005
  warmup: 500
  schedule: linear
  weight_decay: 0.15
decode:
  beam: 5
  alpha: 1.2
  tokenize: none
  while_training: false
trainer:
  max_steps: 9000
  val_check_interval: 1500
