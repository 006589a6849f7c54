"""Each command from start to exit, on the tiny model and Multi30k."""

from collections.abc import Iterator

from benchmarks.harness import OURS, Bench, table, timed


def rows(bench: Bench) -> Iterator[list[str]]:
    settings = {"data.path": str(bench.multi30k), "data.test": "val", "trainer.max_steps": 300}
    run, _ = bench.fit(settings | {"data.val": "val"}, "--config", "multi30k_tiny")
    for command, text in (
        ("--help", ""),
        ("--version", ""),
        ("fit --help", ""),
        ("sweep table3_wmt14 --dry-run", ""),
        ("translate RUN", "A man is riding a bicycle.\n"),
        ("test --run_dir RUN", ""),
        ("analyze rank RUN", ""),
        ("analyze paths RUN", ""),
        ("analyze attention RUN", ""),
        ("analyze heads RUN", ""),
        ("analyze circle --out RUN", ""),
    ):
        argv = [run.path if word == "RUN" else word for word in command.split()]
        yield [f"`{command}`", f"{timed(*OURS, *argv, text=text).seconds:.2f} s"]
    for devices in (1, 2):
        both = {"data.batch_tokens": 4096, "trainer.max_steps": 50, "trainer.accelerator": "cpu"}
        run, _ = bench.fit(
            settings | both | {"trainer.devices": devices}, "--config", "multi30k_tiny"
        )
        rate = run.result().target_tokens / run.result().train_seconds
        yield [f"`fit --trainer.devices {devices}`, on the CPU", f"{rate:,.0f} tokens/s"]


def main(bench: Bench) -> None:
    table(["Command", "Time"], rows(bench))
