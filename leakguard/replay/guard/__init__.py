"""Keeps a script from changing files, databases and services. It is no security sandbox."""
