"""BERT's weights in our own encoder layers."""

from collections.abc import Iterable
from itertools import chain, islice
from typing import Any

import torch
from torch import Tensor

from xformer_lab.data.batching import Examples, ragged
from xformer_lab.errors import UserError, require
from xformer_lab.model.config import ModelConfig
from xformer_lab.model.transformer import Transformer
from xformer_lab.symbols import PAD

PASSAGE = 128  # tokens, as in Figure 2 of Dong et al.

# Ours, and BERT's. Its key bias is left behind: the softmax cancels it.
_PARTS = {
    "mixer.heads.query": "attention.self.query",
    "mixer.heads.key": "attention.self.key",
    "mixer.heads.value": "attention.self.value",
    "mixer.heads.output": "attention.output.dense",
    "around_mixer.norm_after": "attention.output.LayerNorm",
    "ffn.inner": "intermediate.dense",
    "ffn.outer": "output.dense",
    "around_ffn.norm_after": "output.LayerNorm",
}


class Bert(Transformer):
    """Takes a `transformers.BertModel`, and keeps only its embedding module."""

    def __init__(self, theirs: Any) -> None:
        given = theirs.config
        super().__init__(
            ModelConfig(
                vocab_size=1,
                architecture="encoder",
                layers=given.num_hidden_layers,
                d_model=given.hidden_size,
                d_ff=given.intermediate_size,
                heads=given.num_attention_heads,
                positions="none",  # the embedding module adds them, before its norm
                ffn=given.hidden_act,
                normalizer={"class_path": "layer", "init_args": {"eps": given.layer_norm_eps}},
            )
        )
        self.embeddings = theirs.embeddings
        for layer, source in zip(self.encoder.layers, theirs.encoder.layer, strict=True):
            names = (name.rpartition(".") for name in layer.state_dict())
            layer.load_state_dict(
                {
                    f"{at}.{kind}": source.get_parameter(f"{_PARTS[at]}.{kind}")
                    for at, _, kind in names
                }
            )
        self.eval()

    def embed(self, tokens: Tensor, stack: str) -> Tensor:
        return self.embeddings(tokens)


def load(name: str, untrained: bool = False) -> tuple[Bert, Any]:
    """The model and the tokenizer of a Hub id or a folder; if `untrained`, at initialization."""
    try:
        import transformers
    except ImportError:
        raise UserError("This needs transformers: install the extra `pretrained`.") from None
    transformers.logging.set_verbosity_error()  # it would list the unused pre-training heads
    transformers.logging.disable_progress_bar()
    try:
        config, _ = transformers.BertConfig.get_config_dict(name)
        require(
            config.get("model_type") == "bert"
            and not config.get("is_decoder")
            and config.get("hidden_act", "gelu") in ("gelu", "relu")
            and config.get("position_embedding_type", "absolute") == "absolute",
            "it is no BERT encoder with absolute positions and a GELU or ReLU.",
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        require(tokenizer.pad_token_id == PAD, f"its padding token is not number {PAD}.")
        require(len(tokenizer) > len(tokenizer.all_special_ids), "it has no vocabulary.")
        if untrained:
            theirs = transformers.BertModel(transformers.BertConfig.from_dict(config))
        else:
            loaded: Any = transformers.BertModel.from_pretrained(
                name, add_pooling_layer=False, dtype=torch.float32, output_loading_info=True
            )
            theirs, found = loaded
            require(not found["missing_keys"], "some of its weights are missing.")
    except Exception as error:  # the Hub, safetensors and transformers each have their own
        raise UserError(f"Cannot use {name}: {' '.join(str(error).split())}") from None
    return Bert(theirs), tokenizer


def passages(model: Bert, tokenizer: Any, lines: Iterable[str], count: int) -> Examples:
    """The start of the text, run together and cut into at most `count` passages."""
    room = min(PASSAGE, model.embeddings.position_embeddings.num_embeddings) - 2
    encoded = (
        tokenizer.encode(x, add_special_tokens=False, split_special_tokens=True) for x in lines
    )
    ids = list(islice(chain.from_iterable(encoded), count * room))
    require(bool(ids), "--text holds no text.")
    cls, sep = tokenizer.cls_token_id, tokenizer.sep_token_id
    rows = ragged([[cls, *ids[i : i + room], sep] for i in range(0, len(ids), room)], end=False)
    return Examples(rows, rows, generative=False)
