"""What a formula may ask of the rows, wherever they are: in memory, in a stream, on a cluster or resampled."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpueval.backends import Array
from gpueval.backends.ordered import Ordered, Steps
from gpueval.inputs.task import Task
from gpueval.summaries.confusion import Confusion, Counts
from gpueval.summaries.counts import CountRecipe
from gpueval.summaries.moments import Moment, Term
from gpueval.summaries.ranking import Ranking
from gpueval.summaries.reading import Reading
from gpueval.summaries.scores import sigmoid


def predicted_rate(xp: Any, reading: Reading) -> Array:
    return reading.probability


class Summaries:
    """The summaries of some rows. Those of groups or resamples have one more axis, the first; so have the results.

    What a formula asks for must depend on the task and its options alone, never on the data: a stream learns what to
    keep by running each formula once on no rows.
    """

    task: Task
    classes: Sequence[Any]  # the label of each code or column

    def confusion(self, matrix: bool = False) -> Confusion:
        """Each class's counts; and the k x k matrix if that is asked for."""
        raise NotImplementedError

    def counts(self, recipe: CountRecipe) -> np.ndarray:
        """Any other fixed table of masses."""
        raise NotImplementedError

    def moments(self, *terms: Term) -> list[Moment]:
        """The sum, maximum or spread of each term."""
        raise NotImplementedError

    def ranking(self, source: str = "scores") -> Ranking:
        """The scores in order; or another of `RankingRecipe`'s sources."""
        raise NotImplementedError

    # These two depend on an earlier answer. Rows that cannot be read again give them from their ranking.

    def sum_about(self, centre: Any, function: Callable[..., Array], *arguments: Any) -> np.ndarray:
        """The weighted sum of `function(xp, y_true, centre, *arguments)`, for a regression of one output."""

        def term(xp: Any, steps: Steps) -> Array:
            value = function(xp, steps.score, steps.beside(centre) + xp.zeros_like(steps.score), *arguments)
            return (steps.tp - steps.tp_before) * value

        return np.asarray(self.ranking("targets").only.sum(term))[..., None]

    def bins_between(self, edges: list[Any]) -> np.ndarray:
        """The table of `CalibrationBins` for these inner edges, which are scores as they were passed."""
        ordered, from_logits = self.ranking().only, self.task.from_logits
        self.moments(Term(predicted_rate))  # for its check that the scores are probabilities

        def up_to(edge: Any, part: int) -> Any:
            def term(xp: Any, steps: Steps) -> Array:
                value = steps.tp - steps.tp_before
                if part != 1:
                    value = value + steps.fp - steps.fp_before
                if part == 2:
                    value = value * (sigmoid(xp, steps.score) if from_logits else steps.score)
                return xp.where(steps.score <= steps.beside(edge), value, 0.0)

            return ordered.sum(term)

        running = np.array([[up_to(edge, part) for edge in [*edges, np.inf]] for part in range(3)])
        return np.diff(np.moveaxis(running, (0, 1), (-2, -1)), axis=-1, prepend=0)

    # These two need the rows themselves.

    def over_rows(self, formula: Callable[[Ordered], Any]) -> Any:
        """The mean over multilabel rows of a formula of the ranking of each row's own scores."""
        raise ValueError("average='samples' of a ranking metric is available only from the metric's function.")

    def row_counts(self, chosen: tuple[bool, ...] | None) -> tuple[Any, Counts]:
        """Each multilabel row's counts among the `chosen` labels, times its weight; and their namespace."""
        raise ValueError("A result for each row is available only from a metric's function.")
