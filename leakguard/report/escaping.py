"""Keeps users' text as text, wherever it is shown."""

import re

# Control characters, line separators, direction overrides and halves of surrogate pairs.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """One line that is safe for a terminal: escapes and line breaks are spelt out, as in Python.

    Brackets stay, so give the result to rich as `Text`, not as markup.
    """
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)
