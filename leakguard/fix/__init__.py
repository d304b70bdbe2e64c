"""Rewrites leaks away, and keeps a rewrite only where the linter confirms it."""
