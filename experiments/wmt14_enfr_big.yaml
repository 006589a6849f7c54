# The big model of Vaswani et al. 2017, English to French, as in Table 2.
model:
  d_model: 1024
  d_ff: 4096
  heads: 16
  dropout: 0.1
data:
  path: wmt/wmt14
  src: en
  tgt: fr
  vocab_size: 32000
  batch_tokens: 25000
decode:
  average: 20
checkpoint:
  every: 600  # the paper's ten minutes, at its 1.0 s a step
trainer:
  max_steps: 300000
  val_check_interval: 10000
