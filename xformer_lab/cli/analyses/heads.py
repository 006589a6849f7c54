"""`analyze heads`: the rise in loss when each head is masked."""

from argparse import Namespace
from functools import partial

from xformer_lab.analysis.attention import sites
from xformer_lab.analysis.heads import importance
from xformer_lab.cli.analyses.output import save, show
from xformer_lab.cli.analyses.subject import open_subject
from xformer_lab.progress import progress
from xformer_lab.report import analysis_figures as figures
from xformer_lab.report.analysis_figures import Row


def run(options: Namespace) -> None:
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
