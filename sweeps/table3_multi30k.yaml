name: table3_multi30k
description: Table 3 of Vaswani et al. 2017 on Multi30k, at a quarter of the width and half the depth.
project: xformer-lab
method: grid
metric: {name: val/bleu, goal: maximize}
command: [xformer-lab, fit, --config, experiments/multi30k_table3.yaml, --config, "${args_json}"]
parameters:
  variant:
    values:
      - base
      - A1 model.heads=1
      - A2 model.heads=4
      - A3 model.heads=16
      - A4 model.heads=32
      - B1 model.d_k=4
      - B2 model.d_k=8
      - C1 model.layers=1
      - C2 model.layers=2
      - C3 model.layers=4
      - C4 model.d_model=64
      - C5 model.d_model=256
      - C6 model.d_ff=256
      - C7 model.d_ff=1024
      - D1 model.dropout=0.0
      - D2 model.dropout=0.2
      - D3 model.label_smoothing=0.0
      - D4 model.label_smoothing=0.2
      - E model.positions=learned
  seed_everything: {values: [1, 2, 3]}
