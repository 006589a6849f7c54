"""Check every shipped sweep file against W&B's schema. Needs the package `sweeps`."""

import sys
from pathlib import Path

import yaml
from sweeps.config import schema_violations_from_proposed_config

files = sorted(Path(__file__).parent.parent.glob("sweeps/*.yaml"))
violations = [
    f"{file.name}: {violation}"
    for file in files
    for violation in schema_violations_from_proposed_config(yaml.safe_load(file.read_text()))
]
print("\n".join(violations) or f"{len(files)} sweep files pass W&B's schema.")
sys.exit(bool(violations) or not files)
