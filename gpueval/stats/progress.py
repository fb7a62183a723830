"""A progress bar that appears once a call has run for long."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

_PATIENCE = 2.0  # seconds


class Progress:
    """`show` is True for always, False for never, and None for a long call in a terminal or a notebook."""

    def __init__(self, show: bool | None) -> None:
        self.show, self.start = show, time.monotonic()

    @contextmanager
    def stage(self, total: int, unit: str) -> Iterator[Callable[[int], None]]:
        """Gives a function to call with each number of steps done. tqdm is slow to import, so that waits too."""
        bar, done = None, 0

        def advance(steps: int) -> None:
            nonlocal bar, done
            done += steps
            if bar is not None:
                bar.update(steps)
            elif self.show or (self.show is None and time.monotonic() - self.start >= _PATIENCE):
                from tqdm.auto import tqdm

                shown = {"disable": False} if self.show else {"disable": None, "leave": False}
                bar = stack.enter_context(tqdm(desc="Intervals", total=total, initial=done, unit=unit, **shown))

        with ExitStack() as stack:
            if total:
                advance(0)
            yield advance
