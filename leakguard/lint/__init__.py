"""Checks over the events of the flow analysis, and the running of them over a project."""
