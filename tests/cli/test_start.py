import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import PROGRAM
from xformer_lab.__main__ import ALLOCATOR


@pytest.mark.skipif(sys.platform != "linux", reason="glibc's")
def test_the_program_runs_with_its_allocator_settings_and_then_the_users(trained):
    own = "glibc.malloc.arena_max=3"
    with subprocess.Popen(
        [*PROGRAM, "translate", trained.path],
        env=os.environ | {"GLIBC_TUNABLES": own},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as process:
        process.stdin.write(b"The fox sleeps.\n")
        process.stdin.flush()
        assert process.stdout.readline()
        started_with = Path("/proc", str(process.pid), "environ").read_bytes()
    # glibc cuts the variable at its colons, in place.
    assert f"{ALLOCATOR}:{own}".replace(":", "\0") in started_with.decode().replace(":", "\0")
