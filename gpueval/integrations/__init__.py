"""Adapters for torch.distributed, Lightning, transformers and Dask. Each imports its library when loaded."""
