"""The role of a process that only replays."""

from contextlib import suppress
from pathlib import Path

from leakguard.replay.process.children import Channel
from leakguard.replay.replayer import Replayer


def serve(channel: Channel, scratch: Path) -> None:
    with suppress(EOFError, BrokenPipeError):
        replayer = Replayer(channel.receive(), scratch)
        while True:
            channel.send(replayer.replay(channel.receive()))
