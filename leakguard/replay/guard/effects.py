"""Holds back processes, uploads and stray writes, wherever in a library they start."""

import os
import re
import sys
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import leakguard.rules
from leakguard.replay.guard import files

_PROCESSES = {
    "subprocess.Popen",
    "os.system",
    "os.exec",
    "os.posix_spawn",
    "os.spawn",
    "os.startfile",
}
_UPLOAD = re.compile(rb"(POST|PUT|PATCH|DELETE) \S+ HTTP/")


@cache
def table() -> dict[str, Any]:
    path = Path(leakguard.rules.__file__).with_name("effects.toml")
    return tomllib.loads(path.read_text(encoding="utf-8"))


@cache
def matches(entry: str, name: str) -> bool:
    return re.fullmatch(table()[entry], name) is not None


class HeldBack(BaseException):
    """Stops a connection. It is no `Exception`, so that clients do not wait and try again."""


class Inert:
    """Stands for the result of a call that was not made."""

    def __getattr__(self, name: str) -> "Inert":
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        is_decorating = len(args) == 1 and not kwargs and hasattr(args[0], "__code__")
        return args[0] if is_decorating else self

    def __getitem__(self, key: Any) -> "Inert":
        return self

    def __setitem__(self, key: Any, value: Any) -> None:
        pass

    def __iter__(self) -> Iterator[Any]:
        return iter(())

    def __enter__(self) -> "Inert":
        return self

    def __exit__(self, *error: object) -> None:
        pass


@dataclass
class Gate:
    """What the call under way may do, and the last effect that it had or was refused."""

    open: bool = False
    may_download: bool = True
    effect: str | None = None
    downloaded: bool = False


gate = Gate()


def _watch(event: str, arguments: tuple[Any, ...]) -> None:
    if files.active is None:
        return
    if event == "open":
        _check_write(files.active, *arguments)
    elif event in _PROCESSES:
        gate.effect = f"the command {_command(event, arguments)}"
        if not gate.open:
            # Libraries probe the system with commands, and carry on after an OSError.
            raise PermissionError("the audit starts no other process")
    elif _is_upload(event, arguments):
        gate.effect = "a request to a server"
        if not gate.open:
            raise HeldBack
    elif event == "http.client.send":
        gate.downloaded = True


def _command(event: str, arguments: tuple[Any, ...]) -> str:
    words = arguments[0] if event in ("os.system", "os.startfile") else arguments[1]
    words = words if isinstance(words, list | tuple) else [words]
    return "`" + " ".join(os.fsdecode(word) for word in words) + "`"


def _is_upload(event: str, arguments: tuple[Any, ...]) -> bool:
    if event == "http.client.send":
        return isinstance(arguments[1], bytes) and _UPLOAD.match(arguments[1]) is not None
    return event in ("socket.connect", "socket.sendto") and not gate.may_download


def _check_write(overlay: files.Overlay, path: Any, mode: str | None, flags: int) -> None:
    if isinstance(path, int) or not flags & files.WRITE_FLAGS:
        return
    if not overlay.is_free(os.path.abspath(os.fsdecode(path))) and path != os.devnull:
        gate.effect = f"a write to {os.fsdecode(path)}"
        raise PermissionError("the audit leaves your files as they are")


def install() -> None:
    sys.addaudithook(_watch)
