import pytest


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """An empty repository as the working folder."""
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("LEAKGUARD_DEBUG", raising=False)
    return tmp_path
