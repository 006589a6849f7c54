name: positions
description: Six ways to tell a model where a token stands.
project: xformer-lab
method: grid
metric: {name: val/bleu, goal: maximize}
command: [xformer-lab, fit, --config, experiments/multi30k_tiny.yaml, --config, "${args_json}"]
parameters:
  variant:
    values:
      - base
      - learned model.positions=learned
      - rotary model.positions=rotary
      - alibi model.positions=alibi
      - relative model.positions=relative
      - none model.positions=none
  seed_everything: {values: [1, 2, 3]}
