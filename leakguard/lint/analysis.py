"""Finds the leaks in one document."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from leakguard.findings import Finding
from leakguard.knowledge import Declared
from leakguard.source.document import Document


@dataclass(frozen=True)
class Analysis:
    """A document's findings, and every other file that they depend on."""

    findings: tuple[Finding, ...]
    dependencies: frozenset[Path]


def analyse(
    document: Document,
    root: Path,
    declared: Declared = Declared(),
    producers: Mapping[str, Sequence[Path]] = {},
) -> Analysis:
    return Analysis((), frozenset())
