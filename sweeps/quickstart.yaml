name: quickstart
description: Four parts taken out of a small Transformer, on the generated corpus.
project: xformer-lab
method: grid
metric: {name: val/bleu, goal: maximize}
command: [xformer-lab, fit, --config, experiments/quickstart.yaml, --config, "${args_json}"]
parameters:
  variant:
    values:
      - base
      - no-residual model.residual=false
      - no-norm model.norm=none
      - no-ffn model.ffn=none
      - no-positions model.positions=none
  seed_everything: {values: [1, 2, 3]}
