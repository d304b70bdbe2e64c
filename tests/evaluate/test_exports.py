import ast
import subprocess
import sys
from pathlib import Path

import pytest

import leakguard


def test_importing_loads_no_library():
    code = "import sys, leakguard; leakguard.Finding; print({'numpy', 'libcst'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_type_checkers_see_every_export():
    tree = ast.parse(Path(leakguard.__file__).read_text(encoding="utf-8"))
    typed = {node.asname for node in ast.walk(tree) if isinstance(node, ast.alias) and node.asname}
    assert typed == set(leakguard.__all__)


@pytest.mark.parametrize("name", leakguard.__all__)
def test_export_resolves(name):
    assert getattr(leakguard, name).__name__ == name


def test_unknown_name():
    assert not hasattr(leakguard, "nested")
