"""Runs a script again, fold by fold, with its learning masked.

`script` instruments and slices the code, `rows` follows rows through values, and `steps` notes
and corrects each kind of step. `guard` keeps a run from touching anything of the user's.
`study` decides which runs to make, and `process` says where they happen.
"""
