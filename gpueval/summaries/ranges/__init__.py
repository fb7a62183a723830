"""Exact ranking of rows that no one process holds: a sample sort, whose ranges of scores stay where they are ranked.

Dask and `torch.distributed` differ only in how they move the pieces.
"""
