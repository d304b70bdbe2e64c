"""A repository that already leaks shows only what is new."""

import json
import shutil
from pathlib import Path

import pytest
from check.projects import (
    CALLER,
    CLEAN,
    HARMLESS_HELPER,
    IMPORTS,
    LEAKY_HELPER,
    LOAD,
    RESAMPLE,
    SCALE,
    SCALED,
    SCORE,
    commit,
    found,
    git,
    leakguard,
    notebook,
    records,
    write,
)

OLD = {
    "train.py": SCALED,
    "study.ipynb": notebook(IMPORTS + LOAD, RESAMPLE, SCORE),
    "caller.py": CALLER,
    "helper.py": HARMLESS_HELPER,
}


@pytest.fixture(params=[("--baseline", "known.json"), ("--diff-base", "main")], ids=lambda p: p[0])
def since(request):
    """The options that hide what `OLD` had, on a branch that starts from it."""
    write(OLD)
    assert leakguard("check", "--baseline", "known.json", "--update-baseline").exit_code == 0
    commit({})
    git("switch", "-c", "feature")
    return request.param


def test_an_old_leak_may_move_and_only_the_new_one_shows(since):
    assert leakguard("check", *since).exit_code == 0
    commit(
        {
            "train.py": "# A new header.\n\n" + IMPORTS + LOAD + SCALE + RESAMPLE + SCORE,
            "study.ipynb": notebook(IMPORTS, "print(1)", LOAD + RESAMPLE, SCORE),
        }
    )
    result = leakguard("check", *since)
    assert (result.exit_code, "2 known findings not shown" in result.stdout) == (1, True)
    assert found(*since) == ["train.py:LG301"]


def test_renaming_and_reformatting_make_no_leak_new(since):
    Path("train.py").unlink()
    commit({"models/fit.py": SCALED.replace("transform(X)", "transform(\n    X,  # all\n)")})
    assert found(*since) == []


def test_a_copy_of_an_old_leak_is_new(since):
    first = LOAD + SCALE + SCORE.replace("X_test", "held_out")
    commit({"copy.py": SCALED, "train.py": IMPORTS + first + LOAD + SCALE + SCORE})
    assert [(each["filename"], each["location"]["row"]) for each in records(*since)] == [
        ("copy.py", 8),
        ("train.py", 8),
    ]


def test_a_changed_helper_introduces_the_leak_of_an_unchanged_caller(since):
    commit({"helper.py": LEAKY_HELPER})
    assert found(*since) == found("caller.py", *since) == ["helper.py:LG102"]


def test_a_new_caller_of_a_known_helper_is_new():
    commit({"helper.py": LEAKY_HELPER, "old.py": CALLER})
    write({"new.py": CALLER})
    (record,) = records("--diff-base", "HEAD")
    assert "old.py" not in {each["filename"] for each in record["related"]}


def test_what_the_base_fixed_since_is_not_the_branchs_fault():
    commit({"train.py": SCALED})
    git("branch", "feature")
    commit({"train.py": CLEAN})
    git("switch", "feature")
    assert found("--diff-base", "main") == []


def test_it_works_from_a_subfolder_with_its_own_settings(monkeypatch):
    settings = "[tool.leakguard]\nunavailable-columns = ['rise']"
    commit({"sub/train.py": CLEAN})
    write({"sub/pyproject.toml": settings, "sub/new.py": CLEAN})
    monkeypatch.chdir("sub")
    assert found("--diff-base", "main") == ["new.py:LG504"]


def test_updating_part_of_a_baseline_keeps_the_rest():
    write(
        {"a.py": SCALED, "b.py": SCALED, "pyproject.toml": "[tool.leakguard]\nbaseline = 'b.json'"}
    )
    leakguard("check", "--update-baseline")
    write({"a.py": CLEAN})
    leakguard("check", "a.py", "--update-baseline")
    assert [each["path"] for each in json.loads(Path("b.json").read_text())["findings"]] == ["b.py"]


def test_updating_one_rule_of_a_baseline_keeps_the_others():
    write({"a.py": SCALED})
    done = leakguard("check", "--baseline", "ci/b.json", "--update-baseline")
    assert done.stderr == "Recorded 1 warning in the baseline.\n"
    leakguard("check", "--baseline", "ci/b.json", "--update-baseline", "--select", "LG3")
    assert found("--baseline", "ci/b.json") == []


def test_a_baseline_of_version_1_still_opens():
    entry = {
        "path": "a.py",
        "code": "LG101",
        "cause": "446ed159c393475e",
        "scored_in": "a.py",
        "trail": "",
    }
    write({"a.py": SCALED, "b.json": json.dumps({"version": 1, "findings": [entry]})})
    assert found("--baseline", "b.json") == []


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--baseline", "missing.json"], "--update-baseline"),
        (["--baseline", "a.py"], "not a baseline"),
        (["--baseline", "a.py", "--update-baseline"], "not a baseline"),
        (["--baseline", "future.json"], "newer leakguard"),
        (["--update-baseline"], "needs --baseline"),
        (["--diff-base", "mian"], "no common commit with `mian`"),
        (["--diff-base", "--all"], "no common commit"),
    ],
)
def test_a_base_that_cannot_be_used_is_named(options, words):
    commit({"a.py": SCALED, "future.json": '{"version": 2}'})
    result = leakguard("check", *options)
    assert (result.exit_code, words in result.stderr) == (2, True)
    assert Path("a.py").read_text() == SCALED


def test_a_diff_needs_a_repository():
    shutil.rmtree(".git")
    assert "needs a git repository" in leakguard("check", "--diff-base", "main").stderr
