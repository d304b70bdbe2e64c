"""One file for each way to end a leak. Each fills in a draft, or refuses and says why."""
