"""The benchmark cases: each module has a list `CASES`."""
