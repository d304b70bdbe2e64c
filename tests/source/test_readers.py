"""Files as people save them become plain Python on the user's own rows."""

import json
import os
from pathlib import Path

import pytest

from leakguard.source.document import UnreadableError, read_document
from leakguard.source.parsing import ParseError, parse_cell


def cell_of(text):
    content = json.dumps({"cells": [{"cell_type": "code", "source": text}]}).encode()
    return read_document(Path("n.ipynb"), content).cells[0]


def cells_of(text, name="script.py"):
    return read_document(Path(name), text.encode()).cells


def run(*cells):
    namespace = {}
    for cell in cells:
        exec(cell.code, namespace)
    return namespace


@pytest.mark.parametrize(
    "text",
    [
        "%time x = 1",
        "x = %time 1",
        "%time x = max(0,\n  1)",
        "%time for x in [1]: pass",
        "if True:\n    %time x = 1",
        "%prun -s cumulative -q x = 1",
        "%%time\nx = 1",
        "\n# timed\n%%time\nx = 1",
        "%%capture out\n%%time\nx = 1",
        "%%prun -l 3\nx = 1",
        "%python\nx = 1",
        "%%pyspark\nx = 1",
        "% matplotlib inline\nx = 1",
        "x = 1\n%timeit x = 2",
        "x = 1\n!echo \"it's (\nlen?\n??len\nstr.join??",
        "!pip install a \\\n  b\nx = 1",
        "pip install numpy\nx = 1",
        "x = (4\n  % 3)",
        "x = (4\n  %len('abc'))",
        "x = 4 \\\n%len('abc')",
        "x = int(2\n  != 3)",
        "x = len('''\n%time\n!ls''') - 9",
        "x = 1\nstr('rows = %d' % x)",
        "time = 1\nx = time if time else 0",
        "x = 1  # is it?",
        "  x = 1\n  y = 2",
        ">>> for x in [1]:\n...     pass",
        "x = 0\r\n%time x = 1\r\n",
    ],
)
def test_a_cell_runs_as_it_does_in_ipython_on_the_same_rows(text):
    cell = cell_of(text)
    assert run(cell)["x"] == 1
    assert cell.code.count("\n") == text.count("\n")


@pytest.mark.parametrize("text", ["%time x = f(y)", "z = %time  f(y)", "if a:\n  %time x = f(y)"])
def test_timed_code_keeps_its_columns(text):
    assert cell_of(text).code.index("f(y)") == text.index("f(y)")


def test_timeit_keeps_its_effects_but_not_its_names():
    found = run(cell_of("seen = []"), cell_of("%%timeit -n 1\nx = 1\nseen.append(x)"))
    assert found["seen"] == [1]
    assert "x" not in found


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("a = 1\n!rm data.csv\nfiles = !ls\n%pip install x\n%matplotlib inline", (2, 3, 4)),
        ("\n%%bash\nrm data.csv", (2,)),
        ("%%writefile x.py\nraise ValueError", (1,)),
        ("%%python3\nraise ValueError", (1,)),
        ("ls -la", (1,)),
        ("%run other.ipynb", (1,)),
        ("%%html\n<b>bold</b>", ()),
        ("%md # A title\nSome prose.", ()),
    ],
)
def test_shell_commands_are_listed_and_never_run(text, rows):
    cell = cell_of(text)
    run(cell)
    assert cell.shell_rows == rows


@pytest.mark.parametrize(
    "text",
    ["%cd my data", "%cd 'my data'", r"%cd -q my\ data", "cd my data", "d = 'my data'\n%cd $d"],
)
def test_cd_changes_the_folder(text, tmp_path, monkeypatch):
    (tmp_path / "my data").mkdir()
    monkeypatch.chdir(tmp_path)
    run(cell_of(text))
    assert Path.cwd().name == "my data"


def test_env_sets_a_variable(monkeypatch):
    monkeypatch.setenv("FOLDS", "")
    run(cell_of("%env FOLDS=5"))
    assert os.environ["FOLDS"] == "5"


def test_running_a_sibling_is_importing_it():
    assert cell_of("%run ./lib/prepare.py").code == "from lib.prepare import *"
    assert cell_of("%aimport lib.prepare").code == "import lib.prepare"


def test_cells_are_numbered_among_all_cells():
    kinds = ["markdown", "code", "raw", "code"]
    content = json.dumps({"cells": [{"cell_type": kind, "source": ["a"]} for kind in kinds]})
    assert [cell.number for cell in cells_of(content, "n.ipynb")] == [2, 4]


def test_jupytext_hides_no_timed_code():
    assert run(*cells_of("# %%\n# %time x = 1\n# !rm data.csv\n"))["x"] == 1
    assert "x" not in run(*cells_of("# %time x = 1\n"))


@pytest.mark.parametrize(
    ("hidden", "x"),
    [
        ("# %time x = 1", 1),
        ("# %%time\n# for x in [1]:\n#     pass\n#\n# !rm data.csv", 1),
        ("# %%time\n# x = (", 0),
        ("# %%writefile a.py\n# x = 1", 0),
    ],
)
def test_colab_hides_no_timed_code(hidden, x):
    notice = "# Commented out IPython magic to ensure Python compatibility."
    assert run(*cells_of(f"x = 0\n{notice}\n{hidden}\n\n# x = 2\n"))["x"] == x


@pytest.mark.parametrize("marker", ["# %%", "# In[3]:", "# COMMAND ----------"])
def test_a_broken_cell_of_a_script_costs_only_itself(marker):
    first, broken, last = cells_of(f"x = 1\n{marker}\ny = (\n{marker}\nz = x\n")
    assert run(first, last)["z"] == 1
    assert parse_cell(last).code.split("\n")[4] == "z = x"
    with pytest.raises(ParseError) as caught:
        parse_cell(broken)
    assert caught.value.row == 3


def test_magics_that_nbconvert_exported_are_unwrapped():
    cells = cells_of(
        "get_ipython().system('rm data.csv')\n"
        "get_ipython().run_line_magic('time', 'x = 1')\n"
        "get_ipython().run_cell_magic('time', '', 'for _ in range(2):\\n    x += 1')  # slow\n"
        "y = x\n"
    )
    assert run(*cells)["y"] == 3
    assert [(cell.shell_rows, cell.folded_row) for cell in cells] == [
        ((1,), None),
        ((), 3),
        ((), None),
    ]


MARIMO = """import marimo

app = marimo.App()

with app.setup:
    import math


@app.cell
def _(
    side,
):
    area = double(side) ** 2
    return (area,)


@app.cell(disabled=True)
def _():
    raise ValueError
    return


@app.cell(hide_code=True)
def _():
    side = math.sqrt(4)
    return (side,)


@app.function
def double(value):
    return 2 * value


if __name__ == "__main__":
    app.run()
"""


def test_marimo_cells_run_in_dependency_order_where_they_stand():
    cells = cells_of(MARIMO)
    assert run(*cells)["area"] == 16
    assert cells[-1].code.split("\n")[12] == MARIMO.split("\n")[12]


def test_an_unparsable_marimo_cell_is_one_broken_cell():
    cells = cells_of(
        MARIMO + 'app._unparsable_cell(\n    r"""\n    x = (\n    """,\n    name="_"\n)\n'
    )
    broken = next(cell for cell in cells if "x = (" in cell.code)
    assert run(*(cell for cell in cells if cell is not broken))["area"] == 16
    with pytest.raises(ParseError) as caught:
        parse_cell(broken)
    assert caught.value.row == MARIMO.count("\n") + 3


QUARTO = """---
title: Locks
---

```{python}
#| echo: false
x = 1
```

```{python}
#| eval: false
x = 2
```

```{r}
x <- 3
```

````markdown
```{python}
x = 4
```
````

```python
x = 5
```
"""


def test_quarto_runs_only_its_executable_python():
    (cell,) = cells_of(QUARTO, "paper.qmd")
    assert cell.code.split("\n")[6] == "x = 1"
    assert len(cells_of("# Encoding: categories\n" + QUARTO, "paper.qmd")) == 1
    assert cells_of(QUARTO.replace("title: Locks", "execute:\n  eval: false"), "paper.qmd") == ()


@pytest.mark.parametrize(
    "text",
    [
        'print "a", f(1,\n  2),  # print "b"',
        "if a: print a; print>>log, b",
        'print"a"',
        "try: pass\nexcept (A, B), error: raise A, 'no'",
        "x = 10L + 0755 + 1e-05 <> `y`",
        "exec 'x = 1'\ny = ur'a'",
        "x.cuda(async=True)",
        "x = 1 if a else(2 if b else 3)",
    ],
)
def test_python_2_parses_on_its_rows(text):
    (cell,) = cells_of(text)
    assert parse_cell(cell).code.count("\n") == text.count("\n")


def test_python_2_that_cannot_be_respelt_is_named():
    with pytest.raises(ParseError, match="Python 2"):
        parse_cell(*cells_of("print 'a'\nf = lambda (a, b): a\n"))


@pytest.mark.parametrize(
    "text",
    [
        "x = " + "1 + " * 20_000 + "1",
        "x = (" + "1 +\n" * 20_000 + "1)",
        "x" + ".f()" * 5_000,
        "x" + "[0]" * 20_000,
        "x = " + "a and " * 20_000 + "a",
        "x = " + "-" * 20_000 + "1",
        "x = " + "lambda a, b: " * 20_000 + "1",
        "x = [a " + "for a, b in c " * 20_000 + "]",
        "x = " + "[" * 5_000 + "]" * 5_000,
        "x = f'{" + "1+" * 20_000 + "1}'",
        "if a: pass\n" + "elif a: pass\n" * 20_000,
        "x = 1\n" * 1_000_000,
    ],
    ids=lambda text: text[:12],
)
def test_code_that_would_kill_the_parser_is_refused(text):
    with pytest.raises(ParseError, match=r"limit|more than"):
        parse_cell(*cells_of(text))


@pytest.mark.parametrize(
    "text", ["[0] * 4 + " * 1_400 + "[]", "[" + "-1.5, " * 5_000 + "]"], ids=len
)
def test_long_real_expressions_parse(text):
    assert len(parse_cell(*cells_of(text)).body) == 1


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("n.ipynb", b'{"cells": [', "not valid JSON"),
        ("n.ipynb", b"", "empty"),
        ("n.ipynb", b"[1]", "not a notebook"),
        ("n.ipynb", b'{"cells": [{"cell_type": "code", "source": 1}]}', "not a notebook"),
        ("n.ipynb", b"[" * 100_000, "nests too deeply"),
        ("n.ipynb", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ("n.ipynb", b"{\n<<<<<<< HEAD\n", "merge conflict"),
        ("n.ipynb", b"\n<!DOCTYPE html>\n<html>", "web page"),
        ("s.py", b'{"cells": [{"cell_type": "code"}]}', "rename it"),
        ("q.qmd", b"```{python}\nx\n```\n" * 2_001, "2,000 cells"),
        ("s.py", b"# coding: utf-9", "unknown encoding: utf-9"),
        ("s.py", "\n\nx = 'é'".encode("cp1252"), "not UTF-8"),
        ("s.py", "x = 1".encode("utf-16"), "UTF-8"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_unreadable_file_names_its_cause(name, content, cause):
    with pytest.raises(UnreadableError, match=cause):
        read_document(Path(name), content)
