"""What a glance at a file's text says: enough to tell which files matter to which."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from leakguard.lint.ignores import Comment, ignore_comments
from leakguard.source.scanning import statement_end

# Generous on purpose: a file is analysed only if it, or one that it relies on, matches.
_EVALUATES = re.compile(
    r"(?:fit|train|predict|score|evaluate|backward|gradient|lstsq)\w{0,40}+ ?\("
    r"|\.(?:fit|cv)\b|sklearn|cross_val|SearchCV|Trainer"
)
_IMPORT = re.compile(r"import[ (](?<!\wimport.)")
_IMPORT_STATEMENT = re.compile(
    r"(?:from +([\w.]+) *)?import *(?:\(([^()]*)\)|((?:\\\n|[\w., *])+))"
)
_RUN = re.compile(r"""%run +(?:-i +)?["']?(?:\./)?([\w/]+)\.py""")
_TABLE_END = re.compile(
    r"""\.(?:[ct]sv|txt|dat|data|parquet|pq|feather|ftr|arrow|p|pkl|pickle|joblib|np[yz]|h5|hdf5?
    |xlsx?|jsonl?|pt|mat|dta|orc)(?:\.(?:gz|bz2|xz|zip|zst))?(?=["'])""",
    re.VERBOSE,
)
# Wider than the tables' savers and loaders, which would take long to read. A test compares them.
_SAVE = re.compile(
    r"(?:to_(?:csv|parquet|pickle|feather|hdf|excel|json|stata|orc)|(?:write|sink)_[a-z]+"
    r"|dump|save(?:z|z_compressed|txt|mat|_npz)?)\("
)
_LOAD = re.compile(r"(?:(?:read|scan)_[a-z_]+|load[a-z_]*|genfromtxt|fromfile|memmap)\(")
_NUMPY_STEM = re.compile(r"""\.save(z?)\w*\(["'](?:[^"'\n]*/)?([\w-]+)["']""")


class Outline(NamedTuple):
    """`tables` are the base names of all data files that the text mentions.

    `loads` and `saves` are those named in the very statement that loads or saves. A file
    `saves_unnamed` where such a statement gets its path from elsewhere.
    """

    digest: str
    size: int = 0
    evaluates: bool = False
    imports: tuple[str, ...] = ()
    tables: tuple[str, ...] = ()
    loads: tuple[str, ...] = ()
    saves: tuple[str, ...] = ()
    saves_unnamed: bool = False
    comments: tuple[Comment, ...] = ()


def outline(digest: str, texts: Mapping[int | None, str]) -> Outline:
    text = "\n".join(texts.values())
    saved = [_saved_by(statement) for statement in _statements(_SAVE, text)]
    loaded = [name for statement in _statements(_LOAD, text) for name in _tables(statement)]
    return Outline(
        digest=digest,
        size=len(text),
        evaluates=bool(_EVALUATES.search(text)),
        imports=tuple(sorted(set(_imports(text)))),
        tables=tuple(sorted(set(_tables(text)))),
        loads=tuple(sorted(set(loaded))),
        saves=tuple(sorted({name for names in saved for name in names})),
        saves_unnamed=not all(saved),
        comments=tuple(ignore_comments(texts)),
    )


def _imports(text: str) -> Iterator[str]:
    """Dotted names, relative ones with their dots. `from a import b` may mean `a` or `a.b`."""
    yield from (path.replace("/", ".") for path in _RUN.findall(text))
    for start in _line_starts(_IMPORT, text):
        end = statement_end(text, start, limit=start + 4000)
        for package, bracketed, plain in _IMPORT_STATEMENT.findall(text, start, end):
            listed = re.sub(r"#.*|\bas +\w+", "", bracketed or plain)
            prefix = package if package.endswith(".") or not package else f"{package}."
            yield from (prefix + name for name in re.findall(r"[\w.]+|\*", listed))


def _line_starts(pattern: re.Pattern[str], text: str) -> Iterator[int]:
    """Where each line starts that has a match and is no comment."""
    done = 0
    while match := pattern.search(text, done):
        start = text.rfind("\n", 0, match.start()) + 1
        if not text[start : match.start()].lstrip().startswith("#"):
            yield start
        done = text.find("\n", match.end()) + 1 or len(text)


def _statements(call: re.Pattern[str], text: str) -> Iterator[str]:
    for start in _line_starts(call, text):
        yield text[start : statement_end(text, start, limit=start + 1000)]


def _tables(text: str) -> Iterator[str]:
    for end in _TABLE_END.finditer(text):
        before = text[max(end.start() - 200, 0) : end.start()]
        yield before[max(map(before.rfind, "\"'/\\\n}")) + 1 :] + end[0]


def _saved_by(statement: str) -> list[str]:
    implied = [f"{stem}.np{z or 'y'}" for z, stem in _NUMPY_STEM.findall(statement)]
    return [*_tables(statement), *implied]
