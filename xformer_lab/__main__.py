"""Where the program starts, as `xformer-lab` or as `python -m xformer_lab`."""

import os
import sys

from xformer_lab.cli.main import main

# glibc is to keep freed memory, or each large tensor is mapped and faulted in anew. Its caches of
# small blocks are off: they pin the scraps between aligned tensors, so that the heap keeps growing.
ALLOCATOR = ":".join(
    f"glibc.malloc.{setting}"
    for setting in ("mmap_max=0", f"trim_threshold={2**62}", "tcache_count=0", "mxfast=0")
)


def tune_allocator() -> None:
    """Start this process again, as glibc reads its settings only then. The user's own win."""
    given = os.environ.get("GLIBC_TUNABLES", "")
    if sys.platform == "linux" and ALLOCATOR not in given:
        os.environ["GLIBC_TUNABLES"] = f"{ALLOCATOR}:{given}".rstrip(":")
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])


def start() -> None:
    tune_allocator()
    main()


if __name__ == "__main__":
    start()
