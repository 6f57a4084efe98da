"""Runs a benchmark's function on release 0.2.0, which is taken from git, for figures that are compared with it."""

import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

RELEASE = "9062d91"
ROOT = Path(__file__).resolve().parents[1]


def in_release(module, function, *arguments):
    """What ``benchmarks.module.function(*arguments)`` gives in a process whose eermstat is the release."""
    script = f"""import pickle, sys
sys.path.append({str(ROOT)!r})
import eermstat
assert not eermstat.__file__.startswith({str(ROOT)!r})
from benchmarks.{module} import {function}
pickle.dump({function}(*{arguments!r}), sys.stdout.buffer)"""
    archive = subprocess.run(
        ["git", "archive", RELEASE, "eermstat"], cwd=ROOT, capture_output=True, check=True
    )
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["tar", "x"], input=archive.stdout, cwd=folder, check=True)
        done = subprocess.run([sys.executable, "-c", script], cwd=folder, stdout=subprocess.PIPE, check=True)
    return pickle.loads(done.stdout)
