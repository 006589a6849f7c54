"""Made-up run folders, written with the real format's own classes."""

import math
import random
from copy import deepcopy

from sacrebleu.metrics import BLEU, CHRF

from xformer_lab.hashing import fingerprint
from xformer_lab.runs.folder import Result, RunFolder
from xformer_lab.runs.layout import Manifest, Row, run_path

CONFIG = {
    "trainer": {"max_steps": 100, "devices": 1},
    "model": {
        **{"layers": 6, "d_model": 512, "d_ff": 2048, "heads": 8, "d_k": 64, "d_v": 64},
        **{"dropout": 0.1, "label_smoothing": 0.1, "positions": "sinusoidal"},
        **{"residual": True, "norm": "post", "ffn": "relu"},
    },
    "optim": {"lr": None, "warmup": 10},
    "data": {"path": None, "src": "en", "tgt": "de", "vocab_size": 500, "batch_tokens": 1000},
    "decode": {"beam": 4, "alpha": 0.6, "average": 1},
}
SIGNATURES = {
    "bleu": "nrefs:1|case:mixed|eff:no|tok:13a|smooth:exp|version:2.6.0",
    "chrf": "nrefs:1|case:mixed|eff:yes|nc:6|nw:0|space:no|version:2.6.0",
}
DATA = {"label": "made-up en-de", "fingerprint": "train", "tokenizer": "pieces", "pairs": 900}
HOSTILE = [
    "<script>alert(1)</script>",
    "a|b_c _d_ & $e^{$",
    "../../up",
    "=1+cmd|' /C calc'!A0",
    "[bold]x[/red] [a](b) *c* `d`",
    '\\input{x} %#~ "q" --',
    "1. Größe 中文 {{7*7}}",
]


def sentences(count, seed=0, longest=14):
    rng = random.Random(seed)
    words = ["".join(rng.choices("aeioubdgklmnrstü", k=rng.randint(2, 9))) for _ in range(300)]
    return [" ".join(rng.choices(words, k=rng.randint(3, longest))) + "." for _ in range(count)]


def garbled(references, rate, seed):
    """Translations in which each word is wrong or missing with probability `rate`."""
    rng = random.Random(seed)
    words = " ".join(references).split()
    return [
        " ".join(
            word if rng.random() > rate else rng.choice([rng.choice(words)] * 3 + [""])
            for word in line.split()
        )
        for line in references
    ]


def write_run(
    out, label, seed, scores=None, *, changes=None, texts=None, evaluation=None, data=None, **fields
):
    """A run with these `scores`, by metric or just BLEU. `texts` is (src, ref, hyp), to score."""
    config = deepcopy(CONFIG) | {"variant": label, "seed_everything": seed}
    for key, value in (changes or {}).items():
        section, name = key.split(".")
        config[section][name] = value
    if not isinstance(scores, dict):
        scores = {} if scores is None else {"bleu": scores}
    folder = RunFolder(run_path(out, label, seed))
    if texts:
        for kind, lines in zip(("src", "ref", "hyp"), texts, strict=True):
            folder.write_text("val", kind, lines)
        metrics = {"bleu": BLEU(), "chrf": CHRF()}
        scores = scores or {
            k: m.corpus_score(texts[2], [texts[1]]).score for k, m in metrics.items()
        }
    scores = {key if "/" in key else f"val/{key}": value for key, value in scores.items()}
    evaluated = {"name": "val", "data": "sentences", "sentences": len(texts[0]) if texts else 50}
    evaluated |= {"signatures": SIGNATURES, "decode": config["decode"]} | (evaluation or {})
    defaults = {
        "status": "finished",
        "parameters": 1_000_000,
        "steps": 100,
        "train_flops": 6e11,
        "train_seconds": 12.0,
        "started": "2026-01-01T00:00:00",
        "command": "xformer-lab fit",
        "versions": {"torch": "2.13.0"},
        "hardware": {"device": "a CPU", "threads": 1},
    }
    folder.write_config(config)
    folder.write_result(
        Result(
            variant=label,
            seed=seed,
            metrics=scores,
            evaluations={key.split("/")[0]: evaluated for key in scores},
            data=DATA | (data or {}),
            **defaults | fields,
        )
    )
    return folder


def write_row(out, label, scores, **options):
    return [write_run(out, label, seed, s, **options) for seed, s in enumerate(scores, 1)]


def write_manifest(out, rows, seeds=(1, 2, 3), name="made_up", metric="val/bleu"):
    rows = [row if isinstance(row, Row) else Row(row, row, {}) for row in rows]
    Manifest(name, f"xformer-lab sweep {name}.yaml", metric, rows, list(seeds)).write(out)


def write_curve(folder, final_ppl, points=10):
    rng = random.Random(fingerprint(folder.path.parts[-2:]))
    rows = []
    for point in range(1, points + 1):
        ppl = final_ppl * math.exp(3 * (1 - point / points) ** 3 * rng.uniform(0.85, 1.15))
        progress = {"step": point * 10, "tokens": point * 10_000, "flops": point * 6e10}
        rows.append(progress | {"train/loss": math.log(ppl) + 1, "val/ppl": ppl})
    folder.write_history(rows)
