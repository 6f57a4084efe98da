"""``python -m benchmarks [--quick]``: the speed of every feature, through every interface."""

import sys
from importlib import import_module
from pathlib import Path

for file in sorted(Path(__file__).parent.glob("*_speed.py")):
    table = import_module(f"benchmarks.{file.stem}").run("--quick" in sys.argv)
    print(
        f"\n{file.stem}\n{table.to_string(index=False, float_format='{:.3g}'.format, na_rep='')}", flush=True
    )
