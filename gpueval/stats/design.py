"""How the rows were sampled, and what is asked of them."""

from dataclasses import dataclass

from gpueval.backends import Array, Rows
from gpueval.backends.portable.ops import Ops
from gpueval.backends.random import seed_of
from gpueval.checks import require_count, require_number, require_option
from gpueval.inputs.predictions import Predictions
from gpueval.stats.multinomial import MOST_DRAWS
from gpueval.stats.progress import Progress
from gpueval.typing import Seed

_MOST_RESAMPLES = 10_000_000


@dataclass
class Design:
    level: float
    method: str = "auto"
    n_resamples: int = 1000
    weight_type: str | None = None
    random_state: Seed = None
    progress: bool | None = None
    level_name: str = "level"

    def __post_init__(self) -> None:
        if isinstance(self.level, bool) or require_number(self.level_name, self.level, 0, 1) in (0, 1):
            raise ValueError(f"{self.level_name} must lie between 0 and 1, as 0.95 does; got {self.level!r}.")
        if require_count("n_resamples", self.n_resamples, 2) > _MOST_RESAMPLES:
            raise ValueError(f"n_resamples must be at most {_MOST_RESAMPLES:,}; got {self.n_resamples}.")
        require_option("weight_type", self.weight_type, ("sampling", "frequency", None))
        self.level, self.n_resamples = float(self.level), int(self.n_resamples)
        self.seed = 0 if self.random_state is None else seed_of(self.random_state)
        self.bar = Progress(self.progress)

    def require_weight_type(self, weighted: bool) -> None:
        if weighted == (self.weight_type is None):
            raise ValueError(
                "sample_weight and weight_type go together: weight_type='frequency' says that a row stands for that "
                "many identical observations, and 'sampling' that it is one observation which counts for more."
            )

    def require_fit(self, model: Predictions) -> None:
        self.require_weight_type(model.rows.weight is not None)
        if self.units(model) < 2:
            what = "clusters, but clusters" if "clusters" in model.keys else "rows, but y_true"
            raise ValueError(f"An interval or a test needs at least two {what} has one.")

    def units(self, model: Predictions) -> int:
        """How many independent observations there are."""
        weight, individuals = model.rows.weight, model.size
        if self.weight_type == "frequency":
            totals = model.backend.totals(("max",))
            totals.stage(_fraction, Rows(weight, weight=weight))()
            individuals, _, fraction = totals.read().tolist()
            if fraction or individuals > MOST_DRAWS:
                raise ValueError("Frequencies in sample_weight must be whole numbers that sum to at most 2**40.")
        return len(model.keys["clusters"].classes) if "clusters" in model.keys else int(individuals)


def _fraction(xp: Ops, rows: Rows) -> tuple[list[Array], Array]:
    return [rows.weight - xp.floor(rows.weight)], rows.weight
