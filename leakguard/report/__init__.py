"""Findings and audits as text, JSON and pages for review."""
