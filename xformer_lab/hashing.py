"""Stable digests, for fingerprints and for seeds."""

import hashlib
import json
from typing import Any


def fingerprint(*values: Any) -> str:
    """Sixteen hex digits that identify plain data, the same on every machine."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


def derive_seed(*values: Any) -> int:
    """A seed for one purpose. Hashed, not summed: seed 1 at step 2 is not seed 2 at step 1."""
    return int(fingerprint(*values), 16) >> 1
