"""Each analysis, from its options to its rows."""

import csv
from argparse import Namespace
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean, stdev

import numpy as np
import torch

from xformer_lab.analysis import circle as toy
from xformer_lab.analysis.attention import maps, sites
from xformer_lab.analysis.effectiveness import accuracy, commonest_label, draw_path
from xformer_lab.analysis.heads import importance
from xformer_lab.analysis.paths import REST, contributions, counts, first_stack
from xformer_lab.analysis.rank import (
    SENTENCES,
    by_layer,
    collapse_order,
    effective_rank,
    relative_residual,
    residual_norm,
)
from xformer_lab.analysis.samples import on
from xformer_lab.analysis.surgery import cut, layers_of, variant
from xformer_lab.cli.analyze_output import progress, save, show
from xformer_lab.cli.analyze_subject import Subject, open_pretrained, open_subject
from xformer_lab.data.batching import Batch, Examples, padded, ragged
from xformer_lab.data.puzzles import Puzzle
from xformer_lab.decoding.beam import beam_search
from xformer_lab.errors import UserError, require
from xformer_lab.report import analysis_figures as figures
from xformer_lab.report.analysis_figures import Row
from xformer_lab.shipped import SHIPPED

_CUTS = [(), ("mlp",), ("skip",), ("skip", "mlp"), ("norm",), ("skip", "mlp", "norm")]
_LIPSCHITZ_CUTS = [("skip",), ("skip", "norm")]
_MOST_TOKENS = 256  # on a side of an attention map


def rank(options: Namespace) -> None:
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
    published = [] if options.lipschitz else _published(options)
    stem = "rank" + "-untrained" * options.untrained + "-lipschitz" * bool(options.lipschitz)
    save(
        subject.out / stem,
        [row for curve in ordered for row in curve],
        partial(figures.rank, subject.name, ordered, published),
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
    lines = (SHIPPED / "experiments/published/dong_figure2_bert.csv").read_text().splitlines()
    rows = csv.DictReader(line for line in lines if not line.startswith("#"))
    return [r for r in rows if r["weights"] == ("init" if options.untrained else "pretrained")]


def paths(options: Namespace) -> None:
    subject = open_subject(options)
    model, stack = subject.model, first_stack(subject.model)
    batches, number = subject.batches(options.sentences), counts(stack)
    exact = contributions(cut(model, model.config.stacks[0]), batches)
    whole, baseline = accuracy(model, batches), commonest_label(batches)
    random, rows = np.random.default_rng(options.seed), []
    for length in progress([*number, REST]):
        row: Row = dict.fromkeys(("length", "paths", "share_of_paths", "accuracy", "accuracy_sd"))
        row |= {"length": length, "norm": exact.norm[length], "share": exact.share[length]}
        if isinstance(length, int):
            draws = [
                [draw_path(stack, length, random) for _ in range(options.paths)]
                for _ in range(options.repeats)
            ]
            scores = [accuracy(model, batches, drawn) for drawn in draws]
            row["paths"] = number[length]
            row["share_of_paths"] = number[length] / sum(number.values())
            row["accuracy"] = fmean(scores)
            row["accuracy_sd"] = stdev(scores) if len(scores) > 1 else None
        rows.append(row | {"whole_accuracy": whole, "baseline_accuracy": baseline})
    title = f"{subject.name}: paths through the {model.config.stacks[0]}"
    save(subject.out / "paths", rows, partial(figures.paths, title, rows, options.paths))
    show(rows, "length", "paths", "norm", "share", "accuracy", "accuracy_sd")
    print(f"Accuracy of the whole model {whole:.4f}, of the commonest label {baseline:.4f}.")
    print(f"The terms sum to the {model.config.stacks[0]}'s output within {exact.error:.1e}.")


def attention(options: Namespace) -> None:
    subject = open_subject(options)
    sites(subject.model)
    batch = _sentence(subject, options)
    source, target, predicted = (
        [] if ids is None else _spelt(subject, ids[0])
        for ids in (batch.src, batch.tgt, None if batch.tgt is None else batch.labels[None])
    )
    _require_short(max(len(source), len(target)))
    found = maps(subject.model, batch)
    # Cross-attention's rows bear the token being predicted, which is the one that they align with.
    axes = {"encoder": (source, source), "decoder": (target, target), "cross": (predicted, source)}
    for kind, (queries, keys) in axes.items():
        if layers := [p[0] for site, p in found.items() if site.kind == kind]:
            weights = torch.stack(layers).cpu().numpy()  # [layers, H, T, S]
            require(
                weights.shape[2:] == (len(queries), len(keys)),
                f"The {kind}'s mixer does not attend from token to token.",
            )
            rows = [
                {"layer": n + 1, "head": h + 1, "query_position": t, "query": queries[t]}
                | {"key_position": s, "key": keys[s], "weight": weight}
                for (n, h, t, s), weight in np.ndenumerate(weights)
            ]
            draw = partial(figures.attention, subject.name, kind, weights, queries, keys)
            save(subject.out / f"attention-{kind}", rows, draw)


def _require_short(tokens: int) -> None:
    require(tokens <= _MOST_TOKENS, f"A map has room for {_MOST_TOKENS} tokens, not {tokens}.")


def _spelt(subject: Subject, tokens: torch.Tensor) -> list[str]:
    task = subject.task
    if isinstance(task, Puzzle):
        return task.spell(tokens.tolist())
    assert task and task.tokenizer
    return task.tokenizer.pieces(tokens.tolist())


def _sentence(subject: Subject, options: Namespace) -> Batch:
    stacks, first = subject.model.config.stacks, np.array([0])
    require(
        options.target is None or (options.text is not None and len(stacks) == 2),
        "--target goes with --text and a translation model.",
    )
    if options.text is None:
        examples, number = subject.examples(), options.example or 1
        require(number <= len(examples), f"The validation set has {len(examples)} examples.")
        return on(subject.device, examples.batch(first + number - 1))

    if not (tokenizer := subject.task and subject.task.tokenizer):
        raise UserError("This model reads no text. Choose its input with --example N.")
    try:
        f"{options.text}{options.target}".encode()
    except UnicodeEncodeError:
        raise UserError("--text and --target must be UTF-8.") from None
    ids = tokenizer.encode([options.text])
    require(bool(ids[0]), "--text is empty.")
    _require_short(len(ids[0]))
    text = ragged(ids, end="decoder" in stacks)
    if len(stacks) == 1:
        examples = Examples(text, text, False) if "encoder" in stacks else Examples(None, text)
    elif options.target is not None:
        examples = Examples(text, ragged(tokenizer.encode([options.target])))
    else:
        src = padded(text, first)[0].to(subject.device)
        with torch.no_grad():
            examples = Examples(text, ragged(beam_search(subject.model, src, subject.decode)))
    return on(subject.device, examples.batch(first))


def heads(options: Namespace) -> None:
    subject = open_subject(options)
    sites(subject.model)
    whole, changes = importance(subject.model, progress(subject.batches(options.sentences)))
    rows: list[Row] = [
        {"kind": change.site.kind, "layer": change.site.layer, "head": change.head}
        | {"loss_change": change.loss, "standard_error": change.error, "whole_loss": whole}
        for change in changes
    ]
    save(subject.out / "heads", rows, partial(figures.heads, subject.name, rows))
    print(f"The whole model's loss is {whole:.4f} nats a token. Masking these heads costs most:")
    costliest = sorted(rows, key=lambda row: -row["loss_change"])[:5]
    show(costliest, "kind", "layer", "head", "loss_change", "standard_error")


def circle(options: Namespace) -> None:
    for width in options.widths:
        require(width % 2 == 0, f"Two heads need an even width, not {width}.")
    rows, trajectories = [], []
    grid = product(dict.fromkeys(options.widths), toy.VARIANTS, range(1, options.seeds + 1))
    for width, name, seed in progress(list(grid)):
        model, miss = toy.train(width, name, options.steps, seed)
        trajectory = toy.roll_out(model)
        trajectories.append(trajectory.numpy())
        apart = toy.distances(trajectory).tolist()
        rows.append(
            {"width": width, "variant": name, "seed": seed, "one_step_error": miss}
            | {"merged_at": toy.merged_at(trajectory)}
            | {f"distance_{step}": apart[step] for step in (10, 100, toy.ROLL_OUT)}
        )
    save(options.out / "circle", rows, partial(figures.circle, rows, trajectories, toy.RADIUS))
    show(
        rows, "width", "variant", "seed", "one_step_error", "merged_at", f"distance_{toy.ROLL_OUT}"
    )
