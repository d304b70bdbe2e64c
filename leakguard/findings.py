"""What `check` reports."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Severity = Literal["note", "warning", "error"]
SEVERITIES: tuple[Severity, ...] = ("note", "warning", "error")


@dataclass(frozen=True)
class Span:
    """A stretch of code. Rows and columns count from 1, in code points; the end is exclusive.

    In a notebook, `cell` counts every cell from 1 and rows restart in each. Elsewhere it is None.
    """

    path: Path
    cell: int | None
    row: int
    column: int
    end_row: int
    end_column: int


@dataclass(frozen=True)
class Label:
    """One step on a leak's path, such as "split here"."""

    message: str
    span: Span


@dataclass(frozen=True)
class Finding:
    """One cause of leakage. `label` says what happens at `span`; `related` is the path onward.

    It is `fixable` where `leakguard fix` can rewrite it away. None means that this was not tried.
    """

    code: str
    severity: Severity
    message: str
    span: Span
    label: str
    related: tuple[Label, ...] = ()
    fixable: bool | None = False

    @property
    def steps(self) -> tuple[Label, ...]:
        """The whole path, from the cause on."""
        return (Label(self.label, self.span), *self.related)

    @property
    def is_about_input(self) -> bool:
        """It is about the file itself, such as a syntax error, and not about leakage."""
        return self.code.startswith("LG0")

    @property
    def is_leak(self) -> bool:
        return self.severity != "note" and not self.is_about_input
