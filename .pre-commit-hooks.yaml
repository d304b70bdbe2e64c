- id: leakguard
  name: leakguard
  description: Find data leakage in machine-learning scripts and notebooks, without running them.
  entry: leakguard check --force-exclude
  language: python
  files: \.(py|ipynb|qmd)$
  # One process sees all files, so a cause that several share is reported once.
  require_serial: true
  minimum_pre_commit_version: "2.9.2"
