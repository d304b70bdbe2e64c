"""A real cluster of worker processes on loopback."""

import os
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from sklearn.datasets import make_regression
from sklearn.linear_model import Lasso
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from leakguard import nested_cv

distributed = pytest.importorskip("distributed")
X, y = make_regression(80, 10, noise=50, random_state=0)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """No nanny restarts these workers, and each has a folder of its own."""
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=0, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += ["--host=127.0.0.1", "--nthreads=1", "--no-nanny", "--no-dashboard"]
        workers = [subprocess.Popen(command, cwd=tmp_path_factory.mktemp("worker")) for _ in "ab"]
        try:
            client.wait_for_workers(2, timeout=300)
            yield client
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def search_with(function=None):
    model = make_pipeline(FunctionTransformer(function), Lasso())
    return GridSearchCV(model, {"lasso__alpha": [0.1, 3, 10]}, cv=3)


def assert_as_local(result, **options):
    local = nested_cv(search_with(), X, y, **options)
    np.testing.assert_array_equal(result.scores, local.scores)
    assert (result.best_params, result.non_nested) == (local.best_params, local.non_nested)


@pytest.mark.parametrize("procedure", ["per-fold", "pooled", "ensemble"])
def test_same_scores_by_address(client, procedure):
    result = nested_cv(search_with(), X, y, procedure=procedure, scheduler=client.scheduler.address)
    assert_as_local(result, procedure=procedure)


def test_each_worker_gets_the_data_once_and_does_not_keep_it(client, tmp_path):
    log = tmp_path / "arrivals"

    class TrackedRows(list):
        def __reduce__(self):
            return arrive, (list(self),)

    def arrive(rows):
        with log.open("a") as file:
            print(os.getpid(), file=file)
        return TrackedRows(rows)

    nested_cv(search_with(), TrackedRows(X.tolist()), y, scheduler=client)
    assert set(Counter(log.read_text().split()).values()) == {1}
    kept = client.run(lambda dask_worker: list(dask_worker.plugins))
    assert "leakguard" not in str(kept)


def test_same_scores_when_a_worker_is_killed_midway(client, tmp_path):
    def die_once(rows):
        with (tmp_path / "calls").open("a") as calls:
            calls.write(".")
            is_midway = calls.tell() > 12
        if is_midway:
            try:
                (tmp_path / "killed").touch(exist_ok=False)
            except FileExistsError:
                return rows
            os._exit(1)
        return rows

    result = nested_cv(search_with(die_once), X, y, scheduler=client)
    assert (tmp_path / "killed").exists()
    assert_as_local(result)
