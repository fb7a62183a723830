"""Seeded calls, made to gpueval on some backend and to scikit-learn on the same values in float64."""

import warnings
import zlib

import numpy as np
import sklearn.metrics

from gpueval import UndefinedMetricWarning, metrics

LABEL_KINDS = [
    np.arange(6),
    np.arange(6, dtype=np.uint8),
    np.arange(6, dtype=np.float32),
    np.array([-1, 1, 2, 3, 4, 5]),
    np.array([1, 2, 40, 700, 5000, 10**12]),
    np.array(["ant", "bee", "cat", "dog", "eel", "fox"]),
]


class Draw:
    """Small random inputs, which are often degenerate."""

    def __init__(self, name, seed):
        self.random = np.random.default_rng([zlib.crc32(name.encode()), seed])
        self.compared = 0  # how many numbers
        self.n = int(self.one_of(1, 2, 3, 7, 20, 45, 130))

    def one_of(self, *choices):
        return choices[self.random.integers(len(choices))]

    def classes(self, k):
        return self.one_of(*LABEL_KINDS)[:k]

    def labels(self, classes, every=False):
        shares = self.random.dirichlet(np.full(len(classes), self.one_of(0.3, 5)))
        labels = self.random.choice(classes, self.n, p=shares)
        return self.random.permutation(np.concatenate([classes, labels[len(classes) :]])) if every else labels

    def indicator(self, k):
        return (self.random.random((self.n, k)) < self.one_of(0.1, 0.5)).astype(self.one_of(np.int64, bool))

    def scores(self, *columns):
        values = self.one_of(self.random.random, self.random.standard_normal)((self.n, *columns))
        return values.round(self.one_of(0, 1, 9)).astype(self.one_of(np.float32, np.float64))

    def probabilities(self, k=None):
        if k is None:
            return self.random.random(self.n).round(self.one_of(1, 9)).astype(self.one_of(np.float32, np.float64))
        return self.random.multinomial(self.one_of(8, 1024), np.full(k, 1 / k), self.n) / 1.0

    def distribution(self, k):
        counts = self.probabilities(k)
        return (counts / counts.sum(axis=1, keepdims=True)).astype(self.one_of(np.float32, np.float64))

    def weights(self, zeros=True):
        kind = self.one_of(None, None, "whole", "real")
        if kind is None:
            return None
        weights = self.random.integers(0 if zeros else 1, 4, self.n)
        weights[0] = 1
        return weights if kind == "whole" else weights * self.random.integers(1, 64, self.n) / 16


def _outcome(function, arguments, options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            return function(*arguments, **options), [warning.category for warning in caught]
        except (ValueError, TypeError, NotImplementedError) as error:
            return error, []


def assert_same(on, ours, theirs):
    """Returns how many finite numbers were compared."""
    if isinstance(theirs, dict):
        assert list(ours) == list(theirs)
        ours, theirs = tuple(ours.values()), tuple(theirs.values())
    if isinstance(theirs, tuple):
        assert isinstance(ours, tuple)
        return sum(assert_same(on, *parts) for parts in zip(ours, theirs, strict=True))
    if theirs is None or isinstance(theirs, str):
        assert ours == theirs
        return 0
    if np.ndim(theirs) == 0:
        assert type(ours) is float
    else:
        ours = on.host(ours)
        assert ours.shape == theirs.shape
        assert ours.dtype in (np.int64, np.float64)
    np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-12)
    return int(np.isfinite(theirs).sum())


def _widened(x):
    return x.astype(np.float64) if getattr(x, "dtype", None) == np.float32 else x


def check(on, name, *arguments, their_options=None, **options):
    """The same result, or an error from both; and a warning from both or neither. Returns as `assert_same` does."""
    their_function, their_options = getattr(sklearn.metrics, name), options | (their_options or {})
    theirs, their_warnings = _outcome(their_function, map(_widened, arguments), their_options)
    placed = {**options, **({"sample_weight": on(options["sample_weight"])} if "sample_weight" in options else {})}
    ours, our_warnings = _outcome(getattr(metrics, name), map(on, arguments), placed)
    try:
        if isinstance(theirs, Exception) or isinstance(ours, Exception):
            assert isinstance(theirs, Exception)
            assert isinstance(ours, ValueError)
            return 0
        compared = assert_same(on, ours, theirs)
        assert all(issubclass(category, UserWarning) for category in our_warnings)
        if any(category.__name__ == "UndefinedMetricWarning" for category in their_warnings):
            assert any(issubclass(category, UndefinedMetricWarning) for category in our_warnings)
        assert bool(our_warnings) == bool(their_warnings)
    except AssertionError as error:
        error.add_note(
            f"{name}{arguments} {options}\nours: {ours!r} {our_warnings}\ntheirs: {theirs!r} {their_warnings}"
        )
        raise
    return compared


def draws(on, name):
    """Inputs until enough have been valid: many for the NumPy backend's own logic, and fewer for the others.

    The test adds to each one's `compared`. Those that both libraries refuse, or that give only NaN, do not count.
    """
    wanted, valid = 60 if type(on).__name__ == "Placement" else 6, 0
    for seed in range(5 * wanted):
        yield (draw := Draw(name, seed))
        if (valid := valid + (draw.compared > 0)) == wanted:
            return
    raise AssertionError(f"Only {valid} of {5 * wanted} inputs had numbers to compare.")
