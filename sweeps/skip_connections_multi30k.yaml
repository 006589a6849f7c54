name: skip_connections_multi30k
description: Residual x norm x FFN on Multi30k, and the encoder's skips alone.
project: xformer-lab
method: grid
metric: {name: val/bleu, goal: maximize}
command: [xformer-lab, fit, --config, experiments/multi30k_tiny.yaml, --config, "${args_json}"]
parameters:
  variant:
    values:
      - base
      - no-ffn model.ffn=none
      - pre-norm model.norm=pre
      - pre-norm,no-ffn model.norm=pre model.ffn=none
      - no-norm model.norm=none
      - no-norm,no-ffn model.norm=none model.ffn=none
      - no-skip model.residual=false
      - no-skip,no-ffn model.residual=false model.ffn=none
      - no-skip,pre-norm model.residual=false model.norm=pre
      - no-skip,pre-norm,no-ffn model.residual=false model.norm=pre model.ffn=none
      - no-skip,no-norm model.residual=false model.norm=none
      - no-skip,no-norm,no-ffn model.residual=false model.norm=none model.ffn=none
      - encoder-no-skip model.encoder.residual=false
      - encoder-no-attention-skip model.encoder.attention_residual=false
  seed_everything: {values: [1, 2, 3]}
