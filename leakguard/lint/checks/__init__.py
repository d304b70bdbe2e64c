"""The checks, one file a family. Each asks one question of a trace's events."""

from leakguard.lint.checks import dependence, overlap, preprocessing, resampling, selection, target

CHECKS = (
    preprocessing.check,
    selection.check,
    resampling.check,
    overlap.check,
    target.check,
    dependence.check,
)
