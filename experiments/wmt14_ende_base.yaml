# The base model of Vaswani et al. 2017, as in Table 3: validated on newstest2013, with no averaging.
# Model, optimizer and beam are the defaults. For Table 2: xformer-lab test --decode.average 5
data:
  path: wmt/wmt14
  src: en
  tgt: de
  vocab_size: 37000
  batch_tokens: 25000
checkpoint:
  every: 1500  # the paper's ten minutes, at its 0.4 s a step
  keep: 5
trainer:
  max_steps: 100000
  val_check_interval: 5000
