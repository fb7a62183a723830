"""A record of changes that take several steps, so that one that was cut short is never read as a result."""


class Changes:
    """Make such a change inside `with changes:`. Any exception, Ctrl-C included, leaves it unfinished."""

    def __init__(self) -> None:
        self.unfinished = 0

    def __enter__(self) -> None:
        self.unfinished += 1

    def __exit__(self, error: type[BaseException] | None, *details: object) -> None:
        if error is None:
            self.unfinished -= 1


def interrupted() -> RuntimeError:
    return RuntimeError(
        "An earlier call was interrupted while it changed this evaluator, whose metrics may now disagree about the "
        "rows. Call reset or load_state_dict."
    )
