"""Whether values are missing completely at random.

If they are, the other columns cannot predict where. The predictor is a ridge regression, because
one solve then refits it for a whole batch of permutations.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from leakguard.evaluate.data_checks.columns import as_frame, balanced_sample, codes, is_ordered

SAMPLE_ROWS = 500
MAX_PREDICTORS = 50
MIN_CASES = 5
COMMON_CATEGORIES = 8
FOLDS = 5
BATCH = 100
ENOUGH_EXCEEDANCES = 10

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Missingness:
    """How well the other columns predict where `column` is missing.

    `p_value` is Holm-corrected over the tested columns. Where `rejected` is true, the values are
    not missing completely at random. Where it is false, nothing is proved.
    """

    column: Hashable
    missing: int
    auc: float
    p_value: float
    rejected: bool

    def __str__(self) -> str:
        verb = "predict" if self.rejected else "were not shown to predict"
        return (
            f"The other columns {verb} where {self.column!r} is missing "
            f"({self.missing} values, AUC {self.auc:.2f}, p = {self.p_value:.3f})."
        )


def missing_at_random(
    frame: Any, *, alpha: float = 0.05, max_columns: int = 30, random_state: int = 0
) -> list[Missingness]:
    """Test each column that has at least five missing and five known values.

    Past `max_columns`, those with the most gaps are tested, as the cost grows with its square.
    The test is a permutation test of the cross-validated AUC, at level `alpha` over all columns.
    """
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must lie between 0 and 1, got {alpha!r}.")
    table, rng = as_frame(frame), np.random.default_rng(random_state)
    absent = table.isna().to_numpy()
    counts = absent.sum(axis=0)
    tested = np.flatnonzero(np.minimum(counts, len(table) - counts) >= MIN_CASES)
    tested = np.sort(tested[np.argsort(-counts[tested], kind="stable")[:max_columns]])
    if not len(tested) or table.shape[1] < 2:
        return []
    # Fewer permutations could not reach the level that Holm's correction asks for.
    permutations = int(max(2 * BATCH, 2 * len(tested) / alpha))
    designs = _designs(table, absent, tested, rng)
    tests = [_permutation_test(design, gaps, permutations, rng) for design, gaps in designs]
    aucs, p_values = np.transpose(tests)
    return [
        Missingness(table.columns[i], int(counts[i]), float(auc), float(p), bool(p <= alpha))
        for i, auc, p in zip(tested, aucs, _holm(p_values), strict=True)
    ]


def _designs(
    table: pd.DataFrame,
    absent: NDArray[np.bool_],
    tested: NDArray[np.intp],
    rng: np.random.Generator,
) -> Iterator[tuple[Floats, NDArray[np.bool_]]]:
    """For each tested column, a sample of the other columns, and of where it is missing."""
    samples = [balanced_sample(absent[:, column], SAMPLE_ROWS, rng) for column in tested]
    pool = np.unique(np.concatenate(samples))
    predictors = np.sort(rng.permutation(table.shape[1])[:MAX_PREDICTORS])
    features = {i: _features(table.iloc[pool, i].infer_objects(), rng) for i in predictors}
    for column, rows in zip(tested, samples, strict=True):
        at = np.searchsorted(pool, rows)
        others = [block[at] for i, block in features.items() if i != column]
        yield np.hstack(others), absent[rows, column]


def _features(column: pd.Series, rng: np.random.Generator) -> Floats:
    values = codes(column)
    known = values >= 0
    if not known.any():
        return np.empty((len(values), 0))
    # Columns may go missing together and still be random, so a gap must leave no trace.
    values[~known] = rng.choice(values[known], (~known).sum())
    if is_ordered(column):
        ranks = 2 * stats.rankdata(values) / len(values) - 1
        return np.column_stack([ranks, ranks**2])
    common = np.argsort(-np.bincount(values), kind="stable")[:COMMON_CATEGORIES]
    return np.equal.outer(values, common).astype(float)


def _permutation_test(
    design: Floats, absent: NDArray[np.bool_], permutations: int, rng: np.random.Generator
) -> tuple[float, float]:
    """The AUC and its p-value. It stops early once the AUC is plainly ordinary."""
    predictor = _out_of_fold_ridge(design)
    auc = float(_aucs(predictor, absent[np.newaxis])[0])
    done = exceeded = 0
    while done < permutations and exceeded < ENOUGH_EXCEEDANCES:
        shuffled = rng.permuted(np.tile(absent, (BATCH, 1)), axis=1)
        exceeded += int((_aucs(predictor, shuffled) >= auc).sum())
        done += BATCH
    return auc, (exceeded + 1) / (done + 1)


def _out_of_fold_ridge(design: Floats) -> Floats:
    """The matrix that turns a row of labels into their out-of-fold predictions."""
    folds = np.arange(len(design)) % FOLDS
    predictor = np.zeros((len(design), len(design)))
    for fold in range(FOLDS):
        train, test = folds != fold, folds == fold
        centred = design - design[train].mean(axis=0)
        gram = centred[train].T @ centred[train] + 10 * np.eye(design.shape[1])
        predictor[np.ix_(train, test)] = centred[train] @ np.linalg.solve(gram, centred[test].T)
    return predictor


def _aucs(predictor: Floats, labels: NDArray[np.bool_]) -> Floats:
    """The AUC for each row of labels. Rows are shuffled, so ties may fall either way."""
    in_order = np.take_along_axis(labels, np.argsort(labels @ predictor), axis=1)
    rows, positives = labels.shape[1], int(labels[0].sum())
    pairs_won = in_order @ np.arange(rows, dtype=float) - positives * (positives - 1) / 2
    aucs: Floats = pairs_won / (positives * (rows - positives))
    return aucs


def _holm(p_values: Floats) -> Floats:
    order = np.argsort(p_values)
    stepped = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(stepped, 1)[np.argsort(order)]
