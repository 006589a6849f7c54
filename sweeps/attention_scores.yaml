name: attention_scores
description: How a query and a key are compared.
project: xformer-lab
method: grid
metric: {name: val/bleu, goal: maximize}
command: [xformer-lab, fit, --config, experiments/multi30k_tiny.yaml, --config, "${args_json}"]
parameters:
  variant:
    values:
      - base
      - unscaled model.attention=dot
      - additive model.attention=additive
      - cosine model.attention=cosine
  seed_everything: {values: [1, 2, 3]}
