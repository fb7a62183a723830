"""What to install when an integration's library is missing."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def installed(requirement: str) -> Iterator[None]:
    """Wrap the imports that `pip install requirement` provides."""
    try:
        yield
    except ImportError as error:
        raise ImportError(f"{error}. This integration needs: pip install '{requirement}'", name=error.name) from error
