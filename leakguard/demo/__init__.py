"""Runs the lessons in `examples/`, and turns them into text, handouts and notebooks."""
