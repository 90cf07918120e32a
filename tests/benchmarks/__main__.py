"""Usage: python -m tests.benchmarks [NAME...]. With no name, every benchmark runs."""

import importlib
import pkgutil
import sys
from pathlib import Path

modules = pkgutil.iter_modules([str(Path(__file__).parent)])
names = [
    module.name.removeprefix("bench_") for module in modules if module.name.startswith("bench_")
]
for name in sys.argv[1:] or names:
    if name not in names:
        sys.exit(f"choose from {', '.join(names)}")
    print(f"== {name}", flush=True)
    importlib.import_module(f"tests.benchmarks.bench_{name}").main()
