"""The first code of a child process: `python -P boot.py ROLE RULES SCRATCH`.

It loads leakguard from where this file lies, since the script's environment may not have it.
"""

import os
import sys
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path


def load(name: str, folder: Path) -> None:
    spec = spec_from_file_location(name, folder / "__init__.py")
    assert spec and spec.loader
    sys.modules[name] = module = module_from_spec(spec)
    spec.loader.exec_module(module)


def main() -> None:
    role, rules, scratch = sys.argv[1:]
    load("leakguard", Path(__file__).parents[2])
    load("leakguard.rules", Path(rules))
    vars(sys.modules["leakguard"])["rules"] = sys.modules["leakguard.rules"]
    channel = import_module("leakguard.replay.process.children").settle_in(Path(scratch))
    import_module(f"leakguard.replay.process.{role}").serve(channel, Path(scratch))
    # The script may have left threads behind, which would keep the process alive.
    os._exit(0)


if __name__ == "__main__":
    main()
