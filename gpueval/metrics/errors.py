"""Sizes of regression errors."""

import sys
from typing import Any, Literal, overload

import numpy as np

from gpueval.checks import LARGEST, Check, require_number
from gpueval.inputs.task import REGRESSION
from gpueval.metrics.averaging import over_outputs, require_one_output
from gpueval.specs.calling import VALUES, compute
from gpueval.specs.spec import NOT_NEGATIVE, declare
from gpueval.summaries.moments import Term
from gpueval.summaries.reading import Reading
from gpueval.summaries.source import Summaries
from gpueval.typing import Array, ArrayLike, OutputAverage

_ABOVE_MINUS_ONE = Check("a logarithmic error needs finite values above -1", np.nextafter(-1, 0).item(), LARGEST)


def error(xp: Any, reading: Reading) -> Array:
    return reading.error


def squared_error(xp: Any, reading: Reading) -> Array:
    return xp.square(reading.error)


def absolute_error(xp: Any, reading: Reading) -> Array:
    return xp.abs(reading.error)


def relative_error(xp: Any, reading: Reading) -> Array:
    size = xp.clip(xp.abs(reading.y_true), sys.float_info.epsilon, None)
    return xp.abs(reading.error) / size


def squared_log_error(xp: Any, reading: Reading) -> Array:
    xp.require(reading.names[0], _ABOVE_MINUS_ONE, reading.raw_true)
    xp.require(reading.names[1], _ABOVE_MINUS_ONE, reading.raw_pred)
    return xp.square(xp.log1p(xp.wide(reading.raw_true)) - xp.log1p(xp.wide(reading.raw_pred)))


def closeness(xp: Any, reading: Reading, tol: float, times_error: bool) -> Array:
    square = xp.square(reading.error)
    return (square if times_error else 1.0) / (square + tol)


def negated_squared_error(xp: Any, reading: Reading) -> Array:
    return -xp.square(reading.error)


SQUARED_ERROR = Term(error, kind="squares")


@declare("sum_squared_error", "values", REGRESSION, "minimize", NOT_NEGATIVE)
def sse(summaries: Summaries, multioutput: Any = "uniform_average") -> Any:
    return over_outputs(summaries.moments(SQUARED_ERROR)[0].value, multioutput)


@declare("mean_squared_error", "values", REGRESSION, "minimize", NOT_NEGATIVE, aliases=("mse",))
def mse(summaries: Summaries, multioutput: Any = "uniform_average") -> Any:
    return over_outputs(summaries.moments(SQUARED_ERROR)[0].mean, multioutput)


@declare("root_mean_squared_error", "values", REGRESSION, "minimize", NOT_NEGATIVE, aliases=("rmse",))
def rmse(summaries: Summaries, multioutput: Any = "uniform_average") -> Any:
    return over_outputs(np.sqrt(mse(summaries, "raw_values")), multioutput)


@declare("mean_absolute_error", "values", REGRESSION, "minimize", NOT_NEGATIVE, aliases=("mae",))
def mae(summaries: Summaries, multioutput: Any = "uniform_average") -> Any:
    return over_outputs(summaries.moments(Term(absolute_error))[0].mean, multioutput)


@declare("mean_absolute_percentage_error", "values", REGRESSION, "minimize", NOT_NEGATIVE, aliases=("mape",))
def mape(summaries: Summaries, multioutput: Any = "uniform_average") -> Any:
    return over_outputs(summaries.moments(Term(relative_error))[0].mean, multioutput)


@declare("mean_squared_log_error", "values", REGRESSION, "minimize", NOT_NEGATIVE)
def msle(summaries: Summaries, multioutput: Any = "uniform_average") -> Any:
    return over_outputs(summaries.moments(Term(squared_log_error))[0].mean, multioutput)


@declare("root_mean_squared_log_error", "values", REGRESSION, "minimize", NOT_NEGATIVE)
def rmsle(summaries: Summaries, multioutput: Any = "uniform_average") -> Any:
    return over_outputs(np.sqrt(msle(summaries, "raw_values")), multioutput)


@declare("max_error", "values", REGRESSION, "minimize", NOT_NEGATIVE, interval="extreme")
def largest_error(summaries: Summaries) -> Any:
    require_one_output(summaries, "max_error")
    return summaries.moments(Term(absolute_error, kind="max"))[0].value[..., 0]


def _harmonic_with(summaries: Summaries, tol: float, *more: Term) -> list[np.ndarray]:
    """The usual N / sum(1 / (se + tol)) - tol cancels when the errors are small, so this is a ratio of two sums."""
    tol = require_number("tol", tol, 0, LARGEST)
    terms = (Term(closeness, (tol, True)), Term(closeness, (tol, False)), *more)
    above, below, *rest = (moment.value for moment in summaries.moments(*terms))
    return [np.where(np.isinf(below), 0.0, above / below), *rest]


@declare("harmonic_squared_error", "values", REGRESSION, "minimize", NOT_NEGATIVE)
def harmonic(summaries: Summaries, tol: float = 0.1, multioutput: Any = "uniform_average") -> Any:
    return over_outputs(_harmonic_with(summaries, tol)[0], multioutput)


@declare("reverse_harmonic_squared_error", "values", REGRESSION, "minimize", NOT_NEGATIVE, interval="extreme")
def reverse_harmonic(summaries: Summaries, tol: float = 0.1, multioutput: Any = "uniform_average") -> Any:
    extremes = Term(squared_error, kind="max"), Term(negated_squared_error, kind="max")
    mean, most, negated_least = _harmonic_with(summaries, tol, *extremes)
    return over_outputs(most - negated_least - mean, multioutput)


@overload
def sum_squared_error(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = ..., multioutput: OutputAverage = ...
) -> float: ...
@overload
def sum_squared_error(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = ..., multioutput: Literal["raw_values"]
) -> Array: ...
def sum_squared_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: OutputAverage | Literal["raw_values"] = "uniform_average",
) -> float | Array:
    """The sum of the squared errors.

    Args:
        y_true: The true values, shape (n,), or (n, k) for several outputs.
        y_pred: The predicted values, in the same shape.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        multioutput: "uniform_average" for the mean over the outputs, a weight for each, or "raw_values".

    Returns:
        A float that is 0 at best; or with "raw_values", an array with a value for each output.

    Examples:
        >>> sum_squared_error([1, 2, 3], [1, 3, 5])
        5.0
    """
    return compute(sse, VALUES, y_true, y_pred, sample_weight, multioutput=multioutput)


@overload
def mean_squared_error(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = ..., multioutput: OutputAverage = ...
) -> float: ...
@overload
def mean_squared_error(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = ..., multioutput: Literal["raw_values"]
) -> Array: ...
def mean_squared_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: OutputAverage | Literal["raw_values"] = "uniform_average",
) -> float | Array:
    """The mean of the squared errors.

    Args:
        y_true: The true values, shape (n,), or (n, k) for several outputs.
        y_pred: The predicted values, in the same shape.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        multioutput: "uniform_average" for the mean over the outputs, a weight for each, or "raw_values".

    Returns:
        A float that is 0 at best; or with "raw_values", an array with a value for each output.

    Examples:
        >>> mean_squared_error([1, 2], [2, 4])
        2.5
    """
    return compute(mse, VALUES, y_true, y_pred, sample_weight, multioutput=multioutput)


@overload
def root_mean_squared_error(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = ..., multioutput: OutputAverage = ...
) -> float: ...
@overload
def root_mean_squared_error(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = ..., multioutput: Literal["raw_values"]
) -> Array: ...
def root_mean_squared_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: OutputAverage | Literal["raw_values"] = "uniform_average",
) -> float | Array:
    """The square root of each output's mean squared error.

    Args:
        y_true: The true values, shape (n,), or (n, k) for several outputs.
        y_pred: The predicted values, in the same shape.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        multioutput: "uniform_average" for the mean over the outputs, a weight for each, or "raw_values".

    Returns:
        A float that is 0 at best; or with "raw_values", an array with a value for each output.

    Examples:
        >>> root_mean_squared_error([0, 0], [1, 7])
        5.0
    """
    return compute(rmse, VALUES, y_true, y_pred, sample_weight, multioutput=multioutput)


@overload
def mean_absolute_error(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = ..., multioutput: OutputAverage = ...
) -> float: ...
@overload
def mean_absolute_error(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = ..., multioutput: Literal["raw_values"]
) -> Array: ...
def mean_absolute_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: OutputAverage | Literal["raw_values"] = "uniform_average",
) -> float | Array:
    """The mean of the absolute errors.

    Args:
        y_true: The true values, shape (n,), or (n, k) for several outputs.
        y_pred: The predicted values, in the same shape.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        multioutput: "uniform_average" for the mean over the outputs, a weight for each, or "raw_values".

    Returns:
        A float that is 0 at best; or with "raw_values", an array with a value for each output.

    Examples:
        >>> mean_absolute_error([[1, 10], [2, 20]], [[2, 10], [4, 21]], multioutput="raw_values")
        array([1.5, 0.5])
    """
    return compute(mae, VALUES, y_true, y_pred, sample_weight, multioutput=multioutput)


@overload
def mean_absolute_percentage_error(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = ..., multioutput: OutputAverage = ...
) -> float: ...
@overload
def mean_absolute_percentage_error(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = ..., multioutput: Literal["raw_values"]
) -> Array: ...
def mean_absolute_percentage_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: OutputAverage | Literal["raw_values"] = "uniform_average",
) -> float | Array:
    """The mean of |error| / |y_true|, as a fraction. A true value of 0 counts as float64's epsilon.

    Args:
        y_true: The true values, shape (n,), or (n, k) for several outputs.
        y_pred: The predicted values, in the same shape.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        multioutput: "uniform_average" for the mean over the outputs, a weight for each, or "raw_values".

    Returns:
        A float that is 0 at best; or with "raw_values", an array with a value for each output.

    Examples:
        >>> mean_absolute_percentage_error([100, 200], [150, 200])
        0.25
    """
    return compute(mape, VALUES, y_true, y_pred, sample_weight, multioutput=multioutput)


@overload
def mean_squared_log_error(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = ..., multioutput: OutputAverage = ...
) -> float: ...
@overload
def mean_squared_log_error(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = ..., multioutput: Literal["raw_values"]
) -> Array: ...
def mean_squared_log_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: OutputAverage | Literal["raw_values"] = "uniform_average",
) -> float | Array:
    """The mean squared difference of log(1 + value).

    Args:
        y_true: The true values, shape (n,), or (n, k) for several outputs.
        y_pred: The predicted values, in the same shape.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        multioutput: "uniform_average" for the mean over the outputs, a weight for each, or "raw_values".

    Returns:
        A float that is 0 at best; or with "raw_values", an array with a value for each output.

    Examples:
        >>> round(mean_squared_log_error([0], [1]), 4)
        0.4805
    """
    return compute(msle, VALUES, y_true, y_pred, sample_weight, multioutput=multioutput)


@overload
def root_mean_squared_log_error(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = ..., multioutput: OutputAverage = ...
) -> float: ...
@overload
def root_mean_squared_log_error(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = ..., multioutput: Literal["raw_values"]
) -> Array: ...
def root_mean_squared_log_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: OutputAverage | Literal["raw_values"] = "uniform_average",
) -> float | Array:
    """The square root of each output's `mean_squared_log_error`.

    Args:
        y_true: The true values, shape (n,), or (n, k) for several outputs.
        y_pred: The predicted values, in the same shape.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        multioutput: "uniform_average" for the mean over the outputs, a weight for each, or "raw_values".

    Returns:
        A float that is 0 at best; or with "raw_values", an array with a value for each output.

    Examples:
        >>> round(root_mean_squared_log_error([0], [1]), 4)
        0.6931
    """
    return compute(rmsle, VALUES, y_true, y_pred, sample_weight, multioutput=multioutput)


def max_error(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    """The greatest absolute error, for one output.

    Args:
        y_true: The true values, shape (n,).
        y_pred: The predicted values, in the same shape.

    Returns:
        A float that is 0 at best.

    Examples:
        >>> max_error([1, 2, 3], [1, 5, 2])
        3.0
    """
    return compute(largest_error, VALUES, y_true, y_pred, None)


@overload
def harmonic_squared_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    tol: float = ...,
    sample_weight: ArrayLike | None = ...,
    multioutput: OutputAverage = ...,
) -> float: ...
@overload
def harmonic_squared_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    tol: float = ...,
    sample_weight: ArrayLike | None = ...,
    multioutput: Literal["raw_values"],
) -> Array: ...
def harmonic_squared_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    tol: float = 0.1,
    sample_weight: ArrayLike | None = None,
    multioutput: OutputAverage | Literal["raw_values"] = "uniform_average",
) -> float | Array:
    """The harmonic mean of (squared error + `tol`), less `tol`: it follows the best-fitted rows.

    Args:
        y_true: The true values, shape (n,), or (n, k) for several outputs.
        y_pred: The predicted values, in the same shape.
        tol: What is added to each squared error, so that one perfect row does not decide the result.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        multioutput: "uniform_average" for the mean over the outputs, a weight for each, or "raw_values".

    Returns:
        A float that is 0 at best; or with "raw_values", an array with a value for each output.

    Examples:
        >>> harmonic_squared_error([0, 0], [0, 1], tol=0.5)
        0.25
    """
    return compute(harmonic, VALUES, y_true, y_pred, sample_weight, tol=tol, multioutput=multioutput)


@overload
def reverse_harmonic_squared_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    tol: float = ...,
    sample_weight: ArrayLike | None = ...,
    multioutput: OutputAverage = ...,
) -> float: ...
@overload
def reverse_harmonic_squared_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    tol: float = ...,
    sample_weight: ArrayLike | None = ...,
    multioutput: Literal["raw_values"],
) -> Array: ...
def reverse_harmonic_squared_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    tol: float = 0.1,
    sample_weight: ArrayLike | None = None,
    multioutput: OutputAverage | Literal["raw_values"] = "uniform_average",
) -> float | Array:
    """The greatest squared error plus the least, less `harmonic_squared_error`: it follows the worst-fitted rows.

    Args:
        y_true: The true values, shape (n,), or (n, k) for several outputs.
        y_pred: The predicted values, in the same shape.
        tol: What is added to each squared error, so that one perfect row does not decide the result.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        multioutput: "uniform_average" for the mean over the outputs, a weight for each, or "raw_values".

    Returns:
        A float that is 0 at best; or with "raw_values", an array with a value for each output.

    Examples:
        >>> reverse_harmonic_squared_error([0, 0], [0, 1], tol=0.5)
        0.75
    """
    return compute(reverse_harmonic, VALUES, y_true, y_pred, sample_weight, tol=tol, multioutput=multioutput)
