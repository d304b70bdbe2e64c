"""Valid Python, however senseless, never makes the analysis fail."""

import ast
import copy
import os
import random

import pytest
from lint.examples import CASES, IDIOMS, findings

from leakguard import catalogue

SEEDS = int(os.environ.get("LEAKGUARD_FUZZ_SEEDS", "300"))
CODE = [example.code for example in (*CASES, *IDIOMS)]
ODD_VALUES = ["None", "[]", "{}", "()", "''", "0", "-1", "b''", "...", "[[]]", "lambda: 0", "print"]


def read_values(tree):
    """The places where any expression may stand."""
    for parent in ast.walk(tree):
        if isinstance(parent, (ast.Call, ast.Tuple, ast.List)):
            listed = parent.args if isinstance(parent, ast.Call) else parent.elts
            if not isinstance(getattr(parent, "ctx", None), (ast.Store, ast.Del)):
                yield from ((listed, position) for position in range(len(listed)))
        for field in ("value", "iter", "test", "left", "right", "func"):
            is_text = isinstance(parent, ast.FormattedValue)
            if isinstance(getattr(parent, field, None), ast.expr) and not is_text:
                yield vars(parent), field


def mutate(tree, donor, rng):
    holder, key = rng.choice(list(read_values(tree)))
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    other_holder, other_key = rng.choice(list(read_values(rng.choice([tree, donor]))))
    match rng.randrange(5):
        case 0:
            holder[key] = ast.parse(rng.choice(ODD_VALUES), mode="eval").body
        case 1 if calls:
            del rng.choice(calls).args[rng.randrange(2) :]
        case 2:
            tree.body.insert(rng.randrange(len(tree.body) + 1), copy.deepcopy(donor.body[-1]))
        case _ if not isinstance(other_holder[other_key], (ast.Starred, ast.Slice)):
            holder[key] = copy.deepcopy(other_holder[other_key])


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_mutated_script_is_analysed_alike_each_time(seed):
    rng = random.Random(seed)
    tree, donor = (ast.parse(code) for code in rng.sample(CODE, 2))
    for _ in range(rng.randint(2, 8)):
        mutate(tree, donor, rng)
    code = ast.unparse(tree)
    found = findings(code, notes=True)
    assert found == findings(code, notes=True)
    for finding in found:
        assert finding.code in catalogue.codes()
        assert 1 <= finding.span.row <= code.count("\n") + 1
