"""A real Dask cluster on loopback."""

import os
import signal

import pytest
from audit.samples import IMPORTS
from sklearn.datasets import load_wine

import leakguard

distributed = pytest.importorskip("distributed")
SCRIPT = """\
    from features import chosen
    df = pd.read_csv("wine.csv")
    print(cross_val_score(GaussianNB(), chosen(df.drop(columns="target"), df.target), df.target))
"""
FEATURES = """\
    from sklearn.feature_selection import SelectKBest
    def chosen(X, y):
        return SelectKBest(k=3).fit_transform(X, y)
"""


def test_same_figures_with_no_shared_files_and_a_worker_killed_midway(write):
    load_wine(as_frame=True).frame.to_csv("wine.csv", index=False)
    helper, script = write(FEATURES, name="features.py"), write(IMPORTS, SCRIPT)
    local = leakguard.audit(script, repeats=3, jobs=1)
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}

    with distributed.LocalCluster(n_workers=2, **options) as cluster:

        def disturb(progress):
            if progress.stage == "proving the replay":
                helper.unlink()
                os.remove("wine.csv")
            elif progress.done == 1:
                os.kill(cluster.workers[0].pid, signal.SIGTERM)

        address = cluster.scheduler_address
        remote = leakguard.audit(script, repeats=3, scheduler=address, on_progress=disturb)

    assert local.evaluations[0].status == "measured"
    assert remote.evaluations == local.evaluations
