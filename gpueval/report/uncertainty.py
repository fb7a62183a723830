"""A report's intervals, tests and verdicts: overall, and in each group that the tables show."""

from collections.abc import Hashable, Mapping
from dataclasses import replace

import numpy as np

from gpueval.checks import listed, quietly, warn
from gpueval.report.contents import Contents
from gpueval.report.findings import Findings, Summarised
from gpueval.specs.metric_set import Metrics
from gpueval.specs.models import ByModel, first_of
from gpueval.stats.design import Design
from gpueval.stats.estimate import Sample
from gpueval.stats.inference import Inference, Study
from gpueval.stats.paired import holm
from gpueval.stats.streamed import OneGroup, intervals_of


def add_from_rows(
    contents: Contents, metrics: Metrics, summarised: Mapping[Hashable, Summarised], models: ByModel, design: Design
) -> None:
    """Each group is a study of its own. One with too few rows or clusters gets no intervals."""

    def chosen(part: Contents) -> Metrics:
        return {key: metrics[key] for key in part.scalars}

    if not chosen(contents):
        return
    known = {name: (summarised[name].summaries, one.values) for name, one in contents.models.items()}
    _add(contents.models, Study(chosen(contents), models, design, known).infer())
    grouping, doubtful, silent = contents.grouping, [], replace(design, progress=False, random_state=design.seed)
    if grouping and chosen(contents.of_group(0)):
        first = first_of(models)
        with design.bar.stage(len(grouping.shown), "group") as advance:
            for place in grouping.shown:
                group, index = (
                    contents.of_group(place),
                    first.backend.nonzero(first.keys["by"].codes == grouping.code(place)),
                )
                part = {name: model.subset(index) for name, model in models.items()}
                if design.units(first_of(part)) > 1:
                    with quietly():
                        _add(group.models, found := Study(chosen(group), part, silent).infer())
                    grouping.uncertain[place] = group.models
                if place not in grouping.uncertain or found.doubtful:
                    doubtful.append(grouping.name(place))
                advance(1)
    if doubtful:
        warn(f"The groups {listed(doubtful)} have too little data for some intervals, which are missing or too narrow.")
    _conclude(contents, design)


def add_from_summaries(
    contents: Contents, keys: list[str], summarised: Mapping[Hashable, Summarised], design: Design
) -> None:
    """The intervals of `keys`, as `plan_intervals` planned them. Paired tests would need the rows."""
    grouping = contents.grouping
    for name, (metrics, summaries, _) in summarised.items():
        one = contents.models[name]
        one.intervals = intervals_of(Sample(metrics, summaries, design, contents.size), keys, one.values)
    for place in grouping.shown if grouping else ():
        assert grouping is not None
        group = contents.of_group(place)
        for name, (metrics, _, grouped) in summarised.items():
            assert grouped is not None
            sample = Sample(metrics, OneGroup(grouped, grouping.code(place)), design, group.size)
            group.models[name].intervals = intervals_of(sample, keys, group.models[name].values)
        if group.size > 1:
            grouping.uncertain[place] = group.models
        if place == grouping.shown[0] and (lacking := [key for key in keys if key not in group.first.intervals]):
            warn(
                f"In groups, the intervals of {listed(lacking)} need all the rows at hand, and are left out.",
                UserWarning,
            )
    _conclude(contents, design)


def _add(models: dict[Hashable, Findings], found: Inference) -> None:
    for name, findings in models.items():
        findings.intervals, findings.comparisons = found.intervals[name], found.comparisons.get(name, {})


def _conclude(contents: Contents, design: Design) -> None:
    """Judge all the tests together, and say which intervals cannot be trusted."""
    contents.level, contents.n_resamples = design.level, design.n_resamples
    parts = [contents.models, *(contents.grouping.uncertain.values() if contents.grouping else ())]
    findings = [one for models in parts for one in models.values()]
    tests = [(one, key, test) for one in findings for key, test in one.comparisons.items()]
    p_values = np.array([test.p_value for _, _, test in tests])
    contents.n_tests = int(np.count_nonzero(~np.isnan(p_values)))
    for (one, key, test), rejects in zip(tests, holm(p_values, design.level), strict=True):
        is_higher, better = test.difference > 0, contents.better[key]
        way = ("higher" if is_higher else "lower") if better is None else "better" if is_higher == better else "worse"
        one.verdicts[key] = way if rejects and not test.low <= 0 <= test.high else "unclear"
    if keys := list(dict.fromkeys(key for one in findings for key, x in one.intervals.items() if not x.reliable)):
        warn(
            f"Some intervals of {listed(keys)} are unreliable, for the reason that their method gives.",
            UserWarning,
        )
