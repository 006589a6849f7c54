"""`analyze attention`: every head's map for one sentence."""

from argparse import Namespace
from functools import partial

import numpy as np
import torch

from xformer_lab.analysis.attention import maps, sites
from xformer_lab.analysis.samples import on
from xformer_lab.cli.analyses.output import save
from xformer_lab.cli.analyses.subject import Subject, open_subject
from xformer_lab.data.batching import Batch, Examples, padded, ragged
from xformer_lab.data.puzzles import Puzzle
from xformer_lab.decoding.beam import beam_search
from xformer_lab.errors import UserError, require
from xformer_lab.report import analysis_figures as figures

_MOST_TOKENS = 256  # on a side of an attention map


def run(options: Namespace) -> None:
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
