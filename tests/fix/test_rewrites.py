import itertools
import json
import random
import re
from pathlib import Path

import pytest
from fix.samples import FILES, FIXED, IMPORTS, LEFT, LOADING, run

import leakguard


def by_name(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


def fixed(script):
    """The file after `fix --write`, and the command's result."""
    path = Path("train.py")
    path.write_text(script, encoding="utf-8")
    result = run("fix", "--write", "train.py")
    return path.read_text(encoding="utf-8"), result


def executed(script):
    namespace = {}
    exec(script, namespace)
    return namespace


@by_name(FIXED)
def test_a_fix_reads_as_shown_runs_and_leaves_nothing_to_find(case):
    script, result = fixed(case.script)
    assert script.partition(LOADING)[2] == case.outcome
    assert result.exit_code == 0
    executed(script)
    assert leakguard.check("train.py") == []
    assert fixed(script)[0] == script


@by_name(LEFT)
def test_a_doubtful_leak_is_left_alone_with_its_reason(case):
    script, result = fixed(case.script)
    above = (IMPORTS + LOADING).count("\n")
    said = re.sub(r"line (\d+)", lambda row: f"line {int(row[1]) - above}", result.output)
    assert re.findall(r"LG\d+ is left alone: .*", said) == case.outcome.splitlines()
    assert (script, result.exit_code) == (case.script, 1)


@by_name([*FIXED[::4], *LEFT[::4]])
def test_check_marks_just_the_findings_that_fix_repairs(case):
    Path("train.py").write_text(case.script, encoding="utf-8")
    records = json.loads(run("check", "--output-format", "json").output)
    assert {record["fixable"] for record in records} == {case in FIXED}


@pytest.mark.parametrize("kind", FILES)
def test_the_audit_finds_no_gap_after_any_fix(kind):
    script, _ = fixed(IMPORTS + "".join(LOADING + case.code for case in FILES[kind]))
    result = leakguard.audit("train.py", repeats=1, jobs=1)
    assert not result.errors
    assert len(result.evaluations) >= len(FILES[kind])
    for each in result.evaluations:
        line = script.splitlines()[each.span.row - 1]
        assert (each.status, each.sealed, each.causes) == ("measured", True, ()), (line, each)
        assert each.gap == pytest.approx(0, abs=1e-9), line


def test_other_code_computes_what_it_did():
    (case,) = (each for each in FIXED if each.name == "Other code keeps the value that it had")
    before, after = executed(case.script), executed(fixed(case.script)[0])
    assert (before["clusters"].cluster_centers_ == after["clusters"].cluster_centers_).all()


STEPS = [
    'X["c"] = X["c"].fillna(X["c"].median())',
    'X[["a", "b"]] = StandardScaler().fit_transform(X[["a", "b"]])',
    "X = (X - X.mean()) / X.std()",
    "X = pd.DataFrame(MinMaxScaler().fit_transform(X), columns=X.columns)",
    'X["d"] = X["a"] * X["b"]',
    "print(X.head())",
    "X = X.copy()",
]
SPLIT = """
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
print(GaussianNB().fit(X_train, y_train).score(X_test, y_test))
"""


@pytest.mark.parametrize(
    "steps",
    random.Random(0).sample(list(itertools.permutations(STEPS, 4)), 15),
    ids=itertools.count(),
)
def test_any_mix_of_steps_keeps_its_split_and_learns_nothing_from_the_test_rows(steps):
    original = IMPORTS + LOADING + "\n".join(steps) + SPLIT
    script, _ = fixed(original)
    before, after = executed(original), executed(script)
    assert after["y_test"].equals(before["y_test"])
    assert after["X_train"].columns.equals(before["X_train"].columns)
    rows = list(after["y_test"].index)
    moved = executed(script.replace(LOADING, f"{LOADING}X.loc[{rows}] += 100\n"))
    assert moved["X_train"].equals(after["X_train"])
