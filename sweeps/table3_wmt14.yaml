name: table3_wmt14
description: Table 3 of Vaswani et al. 2017, at full size.
project: xformer-lab
method: grid
metric: {name: val/bleu, goal: maximize}
command: [xformer-lab, fit, --config, experiments/wmt14_ende_base.yaml, --config, "${args_json}"]
parameters:
  variant:
    values:
      - base
      - A1 model.heads=1
      - A2 model.heads=4
      - A3 model.heads=16
      - A4 model.heads=32
      - B1 model.d_k=16
      - B2 model.d_k=32
      - C1 model.layers=2
      - C2 model.layers=4
      - C3 model.layers=8
      - C4 model.d_model=256
      - C5 model.d_model=1024
      - C6 model.d_ff=1024
      - C7 model.d_ff=4096
      - D1 model.dropout=0.0
      - D2 model.dropout=0.2
      - D3 model.label_smoothing=0.0
      - D4 model.label_smoothing=0.2
      - E model.positions=learned
      - big model.d_model=1024 model.d_ff=4096 model.heads=16 model.dropout=0.3 trainer.max_steps=300000
  seed_everything: {values: [1, 2, 3]}
