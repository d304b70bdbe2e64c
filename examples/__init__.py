"""The lessons of `leakguard demo`, one a folder."""
