name: layer_types
description: The layer types of Table 1 of Vaswani et al. 2017, at equal parameter counts.
project: xformer-lab
method: grid
metric: {name: val/bleu, goal: maximize}
command: [xformer-lab, fit, --config, experiments/multi30k_tiny.yaml, --config, "${args_json}"]
parameters:
  variant:
    values:
      - base
      - recurrent model.mixer=recurrent model.match_parameters=true
      - convolutional model.mixer=convolutional model.match_parameters=true
      - restricted model.attention=window model.attention.init_args.radius=2
  seed_everything: {values: [1, 2, 3]}
