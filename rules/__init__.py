"""What leakguard knows, as data: a page for each rule and a table for each library."""
