"""The user's files, databases and services stay as they were."""

import sqlite3
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from audit.samples import IMPORTS, LEAKY, notebook

import leakguard

FILE_HABITS = """\
    import os, pathlib, pickle, shutil, joblib, xgboost
    import matplotlib.pyplot as plt

    df = load_iris(as_frame=True).frame
    for folder in (".", os.path.abspath("deep")):
        def at(name):
            return os.path.join(folder, name)
        df.to_csv(at("table.csv"), index=False)
        df.to_csv(at("log.txt"), mode="a")
        np.save(at("array.npy"), df.to_numpy())
        joblib.dump(df, at("model.joblib"))
        plt.plot([1, 2])
        plt.savefig(at("plot.png"))
        xgboost.XGBRegressor(n_estimators=1).fit(df, df.target).save_model(at("booster.json"))
        xgboost.Booster().load_model(at("booster.json"))
        with open(at("notes.txt"), "a") as notes:
            notes.write("more")
        assert pathlib.Path(at("notes.txt")).read_text() == "keptmore"
        os.rename(at("notes.txt"), at("renamed.txt"))
        os.remove(at("array.npy"))
        assert not {"notes.txt", "array.npy"} & set(os.listdir(folder))
        os.makedirs(at("new/folder"))
        pickle.dump(df, open(at("new/folder/table.pickle"), "wb"))
    df = pd.read_csv("deep/table.csv")
    shutil.rmtree("deep")
    print(cross_val_score(GaussianNB(), df.drop(columns="target"), df.target).mean())
"""
NAMES = [
    "table.csv",
    "log.txt",
    "array.npy",
    "model.joblib",
    "plot.png",
    "booster.json",
    "notes.txt",
]


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.server.uploads += 1
            self.send_response(200)
            self.end_headers()

        def do_GET(self):
            self.server.downloads += 1
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"a,y\n" + b"1,0\n2,0\n3,1\n5,1\n" * 9)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.uploads = server.downloads = 0
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_files_stay_as_they_were_and_the_script_reads_what_it_wrote(write):
    for name in NAMES:
        write("kept", name=name)
        write("kept", name=f"deep/{name}")
    script = write(IMPORTS, FILE_HABITS)
    before = contents(script.parent)

    result = leakguard.audit(script, repeats=1, jobs=2)

    assert contents(script.parent) == before
    assert not result.errors
    assert [each.status for each in result.evaluations] == ["measured"]


def test_database_writes_uploads_and_commands_are_held_back_and_listed(write, server):
    with closing(sqlite3.connect("results.db")) as database:
        database.execute("create table runs (score)")
    effects = f"""\
        import os, sqlite3, subprocess, urllib.request
        pd.DataFrame(X).to_sql("rows", sqlite3.connect("results.db"))
        urllib.request.urlopen("http://127.0.0.1:{server.server_port}/", data=b"scores")
        os.system("echo done > by-system.txt")
        subprocess.run(["touch", "by-subprocess.txt"])
    """
    cells = IMPORTS, LEAKY, effects, "!touch by-shell.txt"
    script = write(notebook(*cells), name="train.ipynb")
    before = contents(script.parent)

    result = leakguard.audit(script, repeats=1, jobs=1)

    assert (contents(script.parent), server.uploads) == (before, 0)
    places = [(each.span.cell, each.span.row) for each in result.suppressed]
    assert places == [(3, 2), (3, 3), (3, 4), (3, 5), (4, 1)]
    assert [each.status for each in result.evaluations] == ["measured"]


def test_a_table_is_downloaded_once(write, server):
    script = f"""\
        df = pd.read_csv("http://127.0.0.1:{server.server_port}/rows.csv")
        print(cross_val_score(GaussianNB(), df[["a"]], df.y).mean())
    """
    (found,) = leakguard.audit(write(IMPORTS, script), repeats=1, jobs=2).evaluations

    assert (found.status, server.downloads) == ("measured", 1)


def test_a_score_that_needs_a_command_is_refused_until_that_is_allowed(write):
    script = """\
        import subprocess, sys
        code = "print(len('four'), file=open('runs.txt', 'a')); print(4)"
        width = subprocess.run([sys.executable, "-c", code], capture_output=True).stdout
        X, y = load_iris(return_X_y=True)
        X = X[:, : int(width) if isinstance(width, bytes) else 2]
        print(cross_val_score(GaussianNB(), X, y).mean())
    """
    path = write(IMPORTS, script)

    (refused,) = leakguard.audit(path, repeats=1, jobs=1).evaluations
    assert "--allow-side-effects" in refused.reason
    assert not Path("runs.txt").exists()

    (allowed,) = leakguard.audit(path, repeats=1, jobs=1, allow_side_effects=True).evaluations
    assert allowed.status == "measured"
    assert Path("runs.txt").read_text().split() == ["4"]
