import json
import os
import shlex
import signal
import subprocess
import sys
import time
import venv
from pathlib import Path

import psutil
import pytest
from audit.samples import IMPORTS, LEAKY, notebook
from click.testing import CliRunner

import leakguard
from leakguard.cli import main


def run(*arguments):
    return CliRunner().invoke(main, ["audit", *map(str, arguments)])


def test_json_has_the_contract_and_its_command_gives_it_again_at_any_job_count(write):
    arguments = "import sys\nassert sys.argv[1:] == ['--fast', 'a b']\n"
    write(IMPORTS, LEAKY, arguments)

    first = run("train.py", "--repeats=2", "-j1", "--output-format=json", "--", "--fast", "a b")

    assert first.exit_code == 1
    result = json.loads(first.stdout)
    assert (result["filename"], result["repeats"], result["errors"]) == ("train.py", 2, [])
    (found,) = result["evaluations"]
    assert found.items() >= {"cell": None, "metric": "accuracy", "folds": 5}.items()
    assert found.items() >= {"status": "measured", "verdict": "inflated", "sealed": True}.items()
    assert found["gap"] == pytest.approx(found["leaky"] - found["honest"])
    assert found["honest_interval"][0] < 0.5 < found["honest_interval"][1]
    assert [(each["code"], each["location"]["row"]) for each in found["causes"]] == [("LG103", 8)]
    again = run("-j3", "--output-format=json", *shlex.split(result["command"])[2:])
    assert json.loads(again.stdout) == result


def test_a_notebook_goes_on_past_cells_that_raise_and_at_picks_a_score(write):
    clean = "%time print(cross_val_score(GaussianNB(), *load_iris(return_X_y=True)).mean())"
    cells = IMPORTS, "import no_such_module", LEAKY, "input()", "open('absent.csv')", clean, "1 +"
    write(notebook(*cells), name="train.ipynb")

    whole, picked = (run("train.ipynb", "--repeats=2", "-j1", *at) for at in ([], ["--at=6"]))

    assert whole.stdout.index("inflated") < whole.stdout.index("negligible")
    for cause in ("'no_such_module' is not installed", "waits for input", "'absent.csv' was not"):
        assert cause in whole.stdout
    assert (whole.exit_code, picked.exit_code) == (1, 0)
    assert "inflated" not in picked.stdout


def test_a_script_that_crashes_gets_its_cause_and_line(write):
    write("x = 1\nraise ValueError('no \\x1b[31mgood')\n")

    result = run("train.py", "-j1")

    assert result.exit_code == 2
    assert "train.py:2" in result.output
    assert "ValueError: no" in result.output
    assert "\x1b" not in result.output
    assert "Traceback" not in result.output


@pytest.mark.parametrize(
    "options",
    [["--groups=a", "--time=b"], ["--at=x"], ["--python=nowhere"], ["-o", "train.py"], ["-j0"]],
)
def test_bad_options_exit_2(write, options):
    write(LEAKY)

    assert run("train.py", *options).exit_code == 2
    assert Path("train.py").read_text() == LEAKY


def test_another_environment_needs_no_leakguard(write, tmp_path):
    venv.create(tmp_path / "bare")
    (packages,) = (tmp_path / "bare").glob("[lL]ib/**/site-packages")
    # A path in a `.pth` file brings its packages, but not the `.pth` files that install ours.
    (packages / "shared.pth").write_text(str(Path(psutil.__file__).parents[1]))
    (packages / "only_here.py").write_text("")

    result = leakguard.audit(
        write("import only_here\n", IMPORTS, LEAKY), python=tmp_path / "bare", repeats=1, jobs=1
    )

    assert [each.status for each in result.evaluations] == ["measured"]


def test_a_timeout_leaves_nothing_behind(write, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))

    result = leakguard.audit(write("while True: pass"), timeout=1, jobs=2)

    assert "timeout of 1 s" in result.errors[0].message
    assert (list(scratch.iterdir()), processes_using(scratch)) == ([], [])


def test_ctrl_c_reports_the_repeats_that_finished(write, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))

    # A test run that was started in the background inherits a Ctrl-C that is ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)

    def press(progress):
        if progress.done == 2:
            signal.raise_signal(signal.SIGINT)

    result = leakguard.audit(write(IMPORTS, LEAKY), repeats=50, jobs=2, on_progress=press)

    assert (result.interrupted, result.repeats) == (True, 2)
    assert len(result.evaluations[0].honest_scores) == 10
    assert (list(scratch.iterdir()), processes_using(scratch)) == ([], [])


def test_a_killed_command_leaves_nothing_behind(write, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    write("import tempfile, time\ntempfile.mkdtemp('started')\ntime.sleep(600)\n")
    command = [sys.executable, "-m", "leakguard", "audit", "train.py", "-j2"]

    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(scratch)}) as process:
        assert soon(lambda: list(scratch.glob("*/*started")))
        process.kill()

    assert soon(lambda: not list(scratch.glob("*/*")) and not processes_using(scratch))


def processes_using(folder):
    found = psutil.process_iter(["cmdline"])
    return [each for each in found if str(folder) in " ".join(each.info["cmdline"] or [])]


def soon(condition):
    deadline = time.monotonic() + 120
    while not (holds := condition()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return holds
