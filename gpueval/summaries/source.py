"""What a formula may ask of the rows, wherever they are: in memory, in a stream, on a cluster or resampled."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpueval.backends import Array
from gpueval.backends.ordered import Mass, Ordered, Steps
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

    def right_and_wrong(self) -> tuple[Array, Array]:
        """The masses of the rows whose one predicted class is the true one, and of the others."""
        confusion = self.confusion()
        return confusion.xp.sum(confusion.counts.tp, axis=-1), confusion.xp.sum(confusion.counts.fn, axis=-1)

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

    def sum_about(self, centre: Mass, function: Callable[..., Array], *arguments: Any) -> np.ndarray:
        """The weighted sum of `function(xp, y_true, centre, *arguments)`, for a regression of one output."""

        def term(xp: Any, steps: Steps) -> Array:
            value = function(xp, steps.score, steps.beside(centre) + xp.zeros_like(steps.score), *arguments)
            return (steps.tp - steps.tp_before) * value

        return np.asarray(self.ranking("targets").only.sum(term))[..., None]

    def bins_between(self, edges: list[Mass]) -> np.ndarray:
        """The table of `CalibrationBins` for these inner edges, which are scores as they were passed."""
        ordered, from_logits = self.ranking().only, self.task.from_logits
        self.moments(Term(predicted_rate))  # for its check that the scores are probabilities

        def up_to(edge: Mass) -> list[Mass]:
            """The mass, the positive mass and the sum of the probabilities of the scores at or below `edge`."""

            def positives(xp: Any, steps: Steps) -> Array:
                return xp.where(steps.score <= steps.beside(edge), steps.tp - steps.tp_before, 0.0)

            def mass(xp: Any, steps: Steps) -> Array:
                own = (steps.tp - steps.tp_before) + (steps.fp - steps.fp_before)
                return xp.where(steps.score <= steps.beside(edge), own, 0.0)

            def probabilities(xp: Any, steps: Steps) -> Array:
                return mass(xp, steps) * (sigmoid(xp, steps.score) if from_logits else steps.score)

            return ordered.sums(mass, positives, probabilities)

        running = np.array([up_to(edge) for edge in [*edges, np.inf]])
        return np.diff(np.moveaxis(running, (0, 1), (-1, -2)), axis=-1, prepend=0)

    def each_group(self, formula: Callable[["Summaries"], Any]) -> Any:
        """The formula's result within each of the groups that came with the rows, along a first axis."""
        raise ValueError("A mean over groups needs groups=, and cannot itself be broken down by group.")

    # These need the rows themselves.

    def of_rows(self, function: Callable[..., float]) -> Any:
        """`function(y_true, y_pred, weights)`, with the caller's own labels."""
        raise ValueError("A plain function needs all the rows at hand.")

    def over_rows(self, formula: Callable[[Ordered], Mass]) -> float:
        """The mean over multilabel rows of a formula of the ranking of each row's own scores."""
        raise ValueError("average='samples' of a ranking metric is available only from the metric's function.")

    def row_counts(self, chosen: tuple[bool, ...] | None) -> tuple[Any, Counts]:
        """Each multilabel row's counts among the `chosen` labels, times its weight; and their namespace."""
        raise ValueError("A result for each row is available only from a metric's function.")
