"""Show that the analysis takes time and memory in proportion to awkward code.

Each shape is analysed at one size and at ten times that size, in a process of its own.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

START = """\
import pandas as pd
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale
from sklearn.svm import SVC
df = pd.read_csv("d.csv")
X, y = scale(df.drop(columns="y")), df["y"]
"""
END = """
a, b, c, d = train_test_split(X, y)
print(SVC().fit(a, c).score(b, d))
"""


def repeated(template, count):
    return "".join(template.format(n=n, next=n + 1) for n in range(count))


def script(middle):
    return {"main.py": START + middle + END}


SHAPES = {
    "mutual recursion": lambda count: script(
        repeated("def f{n}(x):\n    return f{next}(x) + f0(x) + f{n}(x)\n", count) + "X = f0(X)"
    ),
    "call chain that forks": lambda count: script(
        repeated("def f{n}(x):\n    return f{next}(x) + f{next}(x)\n", count) + "X = f0(X)"
    ),
    "import cycle": lambda count: (
        script("from m0 import f\nX = f(X)")
        | {
            f"m{n}.py": f"import m{(n + 1) % count} as m\nv = m.v\ndef f(x):\n    return m.f(x)\n"
            for n in range(count)
        }
    ),
    "branches in a row": lambda count: script(
        repeated("if o.a{n}:\n    X = X[X.c{n} > {n}]\nelse:\n    X = X * {n}\n", count)
    ),
    "arms of one branch": lambda count: script(
        "if o.a:\n    pass\n" + repeated("elif X.c == {n}:\n    X = X + {n}\n", count)
    ),
    "columns": lambda count: script(repeated("X['c{next}'] = X['c{n}'] * 2\n", count)),
    "filled columns": lambda count: script(
        repeated("X['c{n}'] = X['c{n}'].fillna(X['c{n}'].mean())\n", count)
    ),
    "experiments": lambda count: script((START + END) * count),
    "models on one split": lambda count: script(
        END + repeated("print(SVC(C={n}).fit(a, c).score(b, d))\n", count)
    ),
    "choices": lambda count: script(
        END + repeated("print(max(SVC(C=k).fit(a, c).score(b, d) for k in range({n})))\n", count)
    ),
}


def measure(folder):
    from leakguard.lint.analysis import analyse
    from leakguard.source.document import read_document

    start = time.process_time()
    findings = analyse(read_document(folder / "main.py"), folder).findings
    assert any(finding.code == "LG101" for finding in findings)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    print(f"{time.process_time() - start:.2f} s, {megabytes} MB", end="")


def main():
    print("| shape | 100 | 1,000 |\n| --- | --- | --- |")
    for name, shape in SHAPES.items():
        cells = []
        for count in (100, 1000):
            with tempfile.TemporaryDirectory() as folder:
                for file, code in shape(count).items():
                    Path(folder, file).write_text(code, encoding="utf-8")
                cells.append(subprocess.check_output([sys.executable, __file__, folder], text=True))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    measure(Path(sys.argv[1])) if sys.argv[1:] else main()
