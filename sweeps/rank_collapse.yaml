name: rank_collapse
description: Depth x skip x MLP on the sorting task of Dong et al. 2021.
project: xformer-lab
method: grid
metric: {name: val/accuracy, goal: maximize}
command: [xformer-lab, fit, --config, experiments/sorting.yaml, --config, "${args_json}"]
parameters:
  model.layers: {values: [6, 2, 12]}
  model.attention_residual: {values: [true, false]}
  model.ffn: {values: [none, relu]}
  seed_everything: {values: [1, 2, 3]}
