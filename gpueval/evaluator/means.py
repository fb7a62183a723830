"""An evaluator's `means`, which are metrics like any other once they are declared."""

from collections.abc import Iterable
from functools import partial

from gpueval.inputs.task import ALL_TASKS
from gpueval.specs.metric_set import Metrics
from gpueval.specs.naming import Metric
from gpueval.specs.spec import MetricSpec
from gpueval.summaries.supplied import supplied_mean


def mean_names(means: Iterable[str], metrics: Metrics) -> tuple[str, ...]:
    names = tuple(means) if isinstance(means, Iterable) and not isinstance(means, str) else (means,)
    for name in names:
        if not isinstance(name, str):
            raise ValueError(f'means must be a list of names, such as ["loss"]; got {means!r}.')
        if name in metrics or names.count(name) > 1:
            raise ValueError(f"means has the name {name!r}, which is already the key of another result.")
    return names


def means_as_metrics(names: Iterable[str]) -> dict[str, Metric]:
    return {
        name: Metric(name, MetricSpec(f"mean:{name}", partial(supplied_mean, _name=name), "values", ALL_TASKS, None))
        for name in names
    }
