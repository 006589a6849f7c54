"""`xformer-lab init`"""

import argparse
import shutil
from pathlib import Path

from xformer_lab.errors import require
from xformer_lab.shipped import SHIPPED


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="xformer-lab init",
        description="Copy the shipped experiments and sweeps into a folder, to edit them there.",
    )
    parser.add_argument("dir", type=Path, help="where to put experiments/ and sweeps/")
    target = parser.parse_args(argv).dir
    copies = {
        file: target / file.relative_to(SHIPPED)
        for kind in ("experiments", "sweeps")
        for file in sorted((SHIPPED / kind).rglob("*.*"))
        if "__pycache__" not in file.parts
    }
    for file, copy in copies.items():
        require(
            not copy.exists() or copy.read_bytes() == file.read_bytes(),
            f"{copy} exists, and differs from the shipped file. Nothing was copied.",
        )
    for file, copy in copies.items():
        if not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
    print(f"Copied {len(copies)} files. In {target}, try: xformer-lab sweep sweeps/quickstart.yaml")
