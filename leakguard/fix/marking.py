"""Tells `check` which findings `fix` would repair."""

from leakguard.lint.examining import Result, Task


def marked(task: Task, result: Result) -> Result:
    return result
