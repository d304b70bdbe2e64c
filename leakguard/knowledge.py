"""What each library's calls do to rows, read from the tables in `rules/libraries`."""

import tomllib
from functools import cache
from pathlib import Path

import leakguard.rules

TABLES = Path(leakguard.rules.__file__).parent / "libraries"


@cache
def _roles(package: str) -> dict[str, str]:
    table = TABLES / f"{package}.toml"
    if not table.is_file():
        return {}
    roles = tomllib.loads(table.read_text(encoding="utf-8"))["roles"]
    return {name: role for role, names in roles.items() for name in names}


def role(package: str, name: str) -> str | None:
    """Look up a class, function or method by its top-level package and its own name."""
    return _roles(package).get(name)
