"""`analyze rank`: each layer's distance from rank 1, with parts cut out."""

from argparse import Namespace
from functools import partial
from itertools import product
from pathlib import Path

import torch

from xformer_lab.analysis.rank import (
    SENTENCES,
    by_layer,
    collapse_order,
    effective_rank,
    relative_residual,
    residual_norm,
)
from xformer_lab.analysis.surgery import cut, layers_of, variant
from xformer_lab.cli.analyses.output import save, show
from xformer_lab.cli.analyses.subject import open_pretrained, open_subject
from xformer_lab.errors import require
from xformer_lab.progress import progress
from xformer_lab.report import analysis_figures as figures
from xformer_lab.report.analysis_figures import Row
from xformer_lab.shipped import published

_CUTS = [(), ("mlp",), ("skip",), ("skip", "mlp"), ("norm",), ("skip", "mlp", "norm")]
_LIPSCHITZ_CUTS = [("skip",), ("skip", "norm")]


def run(options: Namespace) -> None:
    count = options.sentences or SENTENCES
    require(
        bool(options.pretrained) or not (options.text or options.untrained),
        "--text and --untrained go with --pretrained. For a run, set --data.path and --data.val.",
    )
    subject = open_pretrained(options, count) if options.pretrained else open_subject(options)
    cuts = options.cut or (_LIPSCHITZ_CUTS if options.lipschitz else _CUTS)
    stacks = subject.model.config.stacks
    require(
        not options.lipschitz
        or (
            any(layers_of(getattr(subject.model, stack))[0].ffn for stack in stacks)
            and not any("mlp" in parts for parts in cuts)
        ),
        "--lipschitz scales the MLPs, and this model or one of the cuts has none.",
    )
    batches, curves = subject.batches(count), {}
    # One stack at a time: a decoder that read a collapsed encoder would show nothing of its own.
    for stack, parts, factor in progress(list(product(stacks, cuts, options.lipschitz or [1.0]))):
        model = cut(subject.model, stack, parts, factor)
        name = variant(getattr(model, stack))
        if (stack, name, factor) not in curves:  # as after cutting what the stack never had
            found = by_layer(model, batches, relative_residual, effective_rank, residual_norm)
            about = {"stack": stack, "variant": name, "cut": "+".join(parts) or "none"}
            curves[stack, name, factor] = _rank_rows(about | {"lipschitz": factor}, found[stack])

    ordered = list(curves.values())
    paper = [] if options.lipschitz else _published(options)
    stem = "rank" + "-untrained" * options.untrained + "-lipschitz" * bool(options.lipschitz)
    save(
        subject.out / stem,
        [row for curve in ordered for row in curve],
        partial(figures.rank, subject.name, ordered, paper),
    )
    columns = ["stack", "variant", *["lipschitz"] * bool(options.lipschitz), "layer"]
    show([curve[-1] for curve in ordered], *columns, "residual", "effective_rank", "order")


def _rank_rows(about: Row, measured: torch.Tensor) -> list[Row]:
    require(measured.size(-1) > 0, "Rank needs a sentence of at least two tokens.")
    residual, ranks, norms = measured.mean(dim=-1).tolist()
    spread = measured.std(dim=-1, correction=0).tolist()
    return [
        about
        | {
            "layer": layer,
            "residual": residual[layer],
            "residual_sd": spread[0][layer],
            "effective_rank": ranks[layer],
            "effective_rank_sd": spread[1][layer],
            "residual_norm": norms[layer],
            "order": collapse_order(residual, norms),
            "sentences": measured.size(-1),
        }
        for layer in range(len(residual))
    ]


def _published(options: Namespace) -> list[Row]:
    """Figure 2 of Dong et al., for the model that it was made with."""
    if Path(options.pretrained or "").name != "bert-base-cased":
        return []
    rows = published("dong_figure2_bert")
    return [r for r in rows if r["weights"] == ("init" if options.untrained else "pretrained")]
