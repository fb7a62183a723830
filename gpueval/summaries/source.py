"""What a formula asks for its summaries; and the simplest answer, from one batch."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpueval.backends import Backend, Rows
from gpueval.backends.ordered import Ordered
from gpueval.inputs.arrays import no_rows
from gpueval.summaries.confusion import Confusion, ConfusionRecipe
from gpueval.summaries.counts import CountRecipe
from gpueval.summaries.moments import Moment, MomentsRecipe, Term
from gpueval.summaries.ranking import Ranking, RankingRecipe, column_of
from gpueval.summaries.reading import Setup


class Summaries:
    """The summaries of some rows. Those of groups or resamples have one more axis, the first; so have the results.

    What a formula asks for must depend on `setup` and its options alone, never on the data: a stream learns what to
    keep by running each formula once on no rows.
    """

    setup: Setup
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

    def __init__(self, backend: Backend, rows: Rows, setup: Setup, classes: Sequence[Any] = ()) -> None:
        self.backend, self.rows, self.setup, self.classes = backend, rows, setup, classes

    def confusion(self, matrix: bool = False) -> Confusion:
        recipe = ConfusionRecipe(self.setup, matrix)
        return recipe.summary(self.counts(recipe), self.classes, self.rows.weight is None)

    def counts(self, recipe: CountRecipe) -> np.ndarray:
        table = recipe.count(self.backend, self.rows)
        self._require_weight()
        return table

    def moments(self, *terms: Term) -> list[Moment]:
        recipe = MomentsRecipe(self.setup, terms)
        moments = recipe.summary(recipe.count(self.backend, self.rows))
        if not moments[0].rows.item(0):
            raise no_rows()
        return moments

    def ranking(self, source: str = "scores") -> Ranking:
        rows = self.rows
        if rows.weight is not None:
            self._require_weight()
        if source != "scores" or self.setup.from_logits:  # otherwise the sort checks the rows as it reads them
            recipe = RankingRecipe(self.setup, source)
            rows = recipe.as_rows(self.backend.map(recipe, rows), grouped=rows.group is not None)
        return Ranking(self.backend, lambda j: column_of(rows, j, codes=source == "pairs"), self.setup, self.classes)

    def over_rows(self, formula: Callable[[Ordered], Any]) -> Any:
        self._require_weight()
        backend, xp, recipe = self.backend, self.backend.xp, RankingRecipe(self.setup)
        label, score, *weight = backend.map(recipe, self.rows)
        row = xp.arange(label.shape[0] * label.shape[1], device=backend.device) // label.shape[1]
        cells = Rows(xp.reshape(label, (-1,)), xp.reshape(score, (-1,)), group=row)
        values = backend.asarray(formula(backend.rank_groups(cells, label.shape[0])))
        counted = xp.astype(~xp.isnan(values), xp.float64) * (weight[0] if weight else 1.0)
        return backend.to_host(xp.sum(xp.where(counted > 0, values * counted, 0.0)) / xp.sum(counted))

    def _require_weight(self) -> None:
        if self.rows.weight is not None and self.backend.extent(self.rows.weight) == (0, 0):
            raise no_rows()
