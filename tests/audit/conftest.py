import textwrap

import pytest


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Write a file into a project folder, which is the working folder."""
    project = tmp_path / "project"
    (project / ".git").mkdir(parents=True)
    monkeypatch.chdir(project)

    def write(*parts, name="train.py"):
        path = project / name
        path.parent.mkdir(exist_ok=True)
        path.write_text("".join(map(textwrap.dedent, parts)), encoding="utf-8")
        return path

    return write
