"""Runs a script again, fold by fold, with its learning masked."""
