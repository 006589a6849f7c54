"""Time xformer-lab through its commands, in turn with its peers. Run nothing else meanwhile."""

import argparse
import importlib
import os
import tempfile
from pathlib import Path

from benchmarks.harness import SIZES, Bench
from xformer_lab.__main__ import tune_allocator

BENCHMARKS = {
    "training": "fit against eole, torch.nn.Transformer and Marian",
    "large": "the same for base, at vocabulary 37,000 on news-length sentences",
    "decoding": "translate against CTranslate2 and transformers' generate",
    "sweeps": "what a sweep costs beyond training, and the FLOP rate of each row and part",
    "commands": "each command, from start to exit",
    "layers": "Table 1: time against sequence length for the four layer types",
    "preparation": "preparing a corpus of WMT14's size, and starting on it",
    "report": "a report of 60 runs",
    "power": "the differences that the report's verdicts can find",
    "cuda": "check the CUDA path against the CPU",
}

parser = argparse.ArgumentParser(
    prog="python -m benchmarks",
    description=__doc__,
    epilog="\n".join(f"{name:13}{text}" for name, text in BENCHMARKS.items()),
    formatter_class=argparse.RawDescriptionHelpFormatter,
)
parser.add_argument("names", nargs="*", metavar="NAME", help="default: all but cuda")
parser.add_argument(
    "--data", default="bentrevett/multi30k", help="Multi30k, as data.path (default: the Hub's)"
)
parser.add_argument("--device", choices=["cpu", "cuda"], help="default: cuda, if there is one")
parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES), help="models to time")
parser.add_argument("--rounds", type=int, default=3, help="turns for each rival (default: 3)")
parser.add_argument(
    "--peers",
    type=Path,
    default=Path(".venv-peers"),
    help="the peers' environment, made on first use (default: .venv-peers)",
)

if __name__ == "__main__":
    options = parser.parse_args()
    # For what is timed in this process. Peers must not inherit it.
    tune_allocator()
    del os.environ["GLIBC_TUNABLES"]
    for unknown in set(options.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {unknown}")
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
        os.environ["XFORMER_LAB_CACHE"] = f"{folder}/cache"
        bench = Bench(Path(folder), options)
        print(bench.describe())
        for name in options.names or [name for name in BENCHMARKS if name != "cuda"]:
            print(f"\n## {name}: {BENCHMARKS[name]}", flush=True)
            importlib.import_module(f"benchmarks.{name}").main(bench)
