"""What a formula asks for its summaries; and the simplest answer, from one batch."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpueval.backends import Backend, Rows
from gpueval.backends.ordered import Ordered
from gpueval.inputs.arrays import no_rows
from gpueval.inputs.task import Task
from gpueval.summaries.confusion import Confusion, ConfusionRecipe
from gpueval.summaries.counts import CountRecipe
from gpueval.summaries.moments import Moment, MomentsRecipe, Term
from gpueval.summaries.ranking import Ranking, mean_over_row_rankings, ranking_of


class Summaries:
    """The summaries of some rows. Those of groups or resamples have one more axis, the first; so have the results.

    What a formula asks for must depend on `task` and its options alone, never on the data: a stream learns what to
    keep by running each formula once on no rows.
    """

    task: Task
    classes: Sequence[Any]  # the label of each code or column

    def confusion(self, matrix: bool = False) -> Confusion:
        raise NotImplementedError

    def counts(self, recipe: CountRecipe) -> np.ndarray:
        raise NotImplementedError

    def moments(self, *terms: Term) -> list[Moment]:
        raise NotImplementedError

    def ranking(self, source: str = "scores") -> Ranking:
        raise NotImplementedError

    def over_rows(self, formula: Callable[[Ordered], Any]) -> Any:
        """The mean over multilabel rows of a formula of the ranking of each row's own scores."""
        raise ValueError("average='samples' of a ranking metric is available only from the metric's function.")

    def with_columns(self, labels: Any) -> "Summaries":
        """The same multilabel rows, with the listed columns alone."""
        raise ValueError("labels with average='samples' is for a metric's function, on multilabel input.")


class Batch(Summaries):
    """Each request is one pass over the rows."""

    def __init__(self, backend: Backend, rows: Rows, task: Task, classes: Sequence[Any] = ()) -> None:
        self.backend, self.rows, self.task, self.classes = backend, rows, task, classes

    def confusion(self, matrix: bool = False) -> Confusion:
        recipe = ConfusionRecipe(self.task, matrix)
        return recipe.summary(self.counts(recipe), self.classes, self.rows.weight is None)

    def counts(self, recipe: CountRecipe) -> np.ndarray:
        table = recipe.count(self.backend, self.rows)
        self._require_weight()
        return table

    def moments(self, *terms: Term) -> list[Moment]:
        recipe = MomentsRecipe(self.task, terms)
        moments = recipe.summary(recipe.count(self.backend, self.rows))
        if not moments[0].rows.item(0):
            raise no_rows()
        return moments

    def ranking(self, source: str = "scores") -> Ranking:
        self._require_weight()
        return ranking_of(self.backend, self.rows, self.task, self.classes, source)

    def over_rows(self, formula: Callable[[Ordered], Any]) -> Any:
        self._require_weight()
        return mean_over_row_rankings(self.backend, self.rows, self.task, formula)

    def _require_weight(self) -> None:
        if self.rows.weight is not None and self.backend.extent(self.rows.weight) == (0, 0):
            raise no_rows()
