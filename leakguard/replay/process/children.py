"""Starts and ends child processes, and talks to them over their standard streams."""

import os
import pickle
import subprocess
import sys
import traceback
from contextlib import suppress
from pathlib import Path, PurePath
from typing import IO, Any

import leakguard.rules
from leakguard.replay.guard import effects, files, landlock

# One thread a process gives the same figures at any number of jobs.
_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
    "MPLBACKEND": "agg",
}
CONFINES = "LEAKGUARD_CONFINES"


def _path(text: str) -> Path:
    return Path(text)


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # Python versions keep `Path` in different modules.
        return (_path, (str(value),)) if isinstance(value, PurePath) else NotImplemented


class Channel:
    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self.incoming, self.outgoing = incoming, outgoing

    def send(self, message: Any) -> None:
        _Pickler(self.outgoing, protocol=5).dump(message)
        self.outgoing.flush()

    def receive(self) -> Any:
        """The next message. Raises `EOFError` once the other side is gone."""
        try:
            return pickle.load(self.incoming)
        except pickle.UnpicklingError as error:
            raise EOFError from error


class Child(Channel):
    """A process that plays a role, under the guards. What it says on dying goes to `log`."""

    def __init__(
        self, role: str, scratch: Path, python: str = sys.executable, confined: bool = True
    ) -> None:
        boot, rules = Path(__file__).with_name("boot.py"), Path(leakguard.rules.__file__).parent
        temporary = dict.fromkeys(("TMPDIR", "TEMP", "TMP", "NUMBA_CACHE_DIR"), str(scratch))
        self.log = scratch / f"{role}-{id(self)}.log"
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                [python, "-P", boot, role, rules, scratch],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=os.environ | _ENVIRONMENT | temporary | {CONFINES: "1" * confined},
                # Ctrl-C is for the command, which then reports what has finished.
                start_new_session=True,
            )
        assert self.process.stdout and self.process.stdin
        super().__init__(self.process.stdout, self.process.stdin)

    def last_words(self) -> str:
        status = self.process.wait()
        lines = self.log.read_text(errors="replace").strip().splitlines()
        return lines[-1] if lines and status > 0 else f"it ended with status {status}"

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        for stream in self.incoming, self.outgoing:
            with suppress(OSError):
                stream.close()


def settle_in(scratch: Path) -> Channel:
    """In the child: take the standard streams from the script, and put the guards up."""
    channel = Channel(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"))
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(nowhere, 1)
    sys.stderr = sys.stdout
    sys.excepthook = lambda *error: traceback.print_exception(error[1], file=sys.__stderr__)
    # Every call of the script passes through a few frames of ours.
    sys.setrecursionlimit(10_000)
    if os.environ[CONFINES]:
        landlock.confine([str(scratch), str(Path(__file__).parents[2]), *files.shared_folders()])
    files.install()
    effects.install()
    return channel
