"""The rules, read from their pages."""

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import leakguard.rules
from leakguard.findings import Severity

PAGES = Path(leakguard.rules.__file__).parent / "pages"
FAMILIES = ("input", "preprocessing", "selection", "resampling", "overlap", "target", "dependence")


@dataclass(frozen=True)
class Rule:
    """A rule's page. `summary` and `fix` are one line each, and `body` is Markdown."""

    code: str
    name: str
    severity: Severity
    summary: str
    fix: str
    body: str

    @property
    def family(self) -> str:
        return FAMILIES[int(self.code[2])]


@cache
def codes() -> tuple[str, ...]:
    return tuple(sorted(page.stem for page in PAGES.glob("LG*.md")))


@cache
def rule(code: str) -> Rule:
    _, header, body = (PAGES / f"{code}.md").read_text(encoding="utf-8").split("+++\n", 2)
    return Rule(code=code, body=body.strip(), **tomllib.loads(header))
