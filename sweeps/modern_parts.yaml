name: modern_parts
description: Today's usual parts, one at a time and together, each at its best learning rate.
project: xformer-lab
method: grid
metric: {name: val/bleu, goal: maximize}
command: [xformer-lab, fit, --config, experiments/multi30k_tiny.yaml, --config, "${args_json}"]
parameters:
  variant:
    values:
      - base
      - pre-norm model.norm=pre
      - rmsnorm model.normalizer=rms
      - swiglu model.ffn=swiglu model.match_parameters=true
      - rotary model.positions=rotary
      - all model.norm=pre model.normalizer=rms model.ffn=swiglu model.positions=rotary model.match_parameters=true
  seed_everything: {values: [1, 2, 3]}
  optim.lr: {values: [0.003, 0.0015, 0.006]}
