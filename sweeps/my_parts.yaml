name: my_parts
description: The example plug-in in my_parts.py, against attention.
project: xformer-lab
method: grid
metric: {name: val/bleu, goal: maximize}
command: [xformer-lab, fit, --config, experiments/quickstart.yaml, --config, "${args_json}"]
parameters:
  variant:
    values:
      - base
      - fading model.mixer=my_parts.FadingAverage
      - slowly-fading model.mixer=my_parts.FadingAverage model.mixer.init_args.fade=0.3
  seed_everything: {values: [1, 2, 3]}
