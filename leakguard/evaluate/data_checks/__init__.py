"""What only the data shows. Results name columns and give counts, and never hold a row."""

from leakguard.evaluate.data_checks.missing import Missingness, missing_at_random
from leakguard.evaluate.data_checks.overlap import (
    Duplicates,
    SharedGroups,
    duplicate_rows,
    shared_groups,
)
from leakguard.evaluate.data_checks.proxies import LabelProxy, label_proxies

__all__ = [
    "Duplicates",
    "LabelProxy",
    "Missingness",
    "SharedGroups",
    "duplicate_rows",
    "label_proxies",
    "missing_at_random",
    "shared_groups",
]
