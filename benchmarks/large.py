"""Speed and memory at WMT's vocabulary and sentence lengths."""

from benchmarks.harness import Bench
from benchmarks.preparation import write_corpus
from benchmarks.training import compare


def main(bench: Bench) -> None:
    compare(bench, write_corpus(bench.new_folder(), 50_000), "base", 37_000, 3, both=False)
