"""Run one row program on the CUDA backend and on NumPy."""

import numpy as np

from gpueval.backends import HOST, Rows
from gpueval.backends.cuda.launch import prepare
from gpueval.backends.cuda.templates import Count, Total, Write


def device_array(on, values):
    """A NumPy array on the backend, by way of the placement's library unless that is JAX and narrows it."""
    array = on.backend.asarray(on(values))
    return array if array.dtype == values.dtype else on.backend.asarray(values)


def placed(on, rows):
    return Rows(*(device_array(on, field) if isinstance(field, np.ndarray) else field for field in rows))


def assert_fused(backend, template, program, rows):
    assert prepare(backend.driver, template, program, rows) is not None, "the program was not traced"


def added(accumulator, program, batches):
    for rows in batches:
        accumulator.stage(program, rows)()
    return accumulator.read()


def assert_same_counts(on, size, program, *batches):
    with on.backend as backend:
        on_device = [placed(on, rows) for rows in batches]
        assert_fused(backend, Count(), program, on_device[0])
        found = added(backend.counter(size), program, on_device)
    np.testing.assert_allclose(found, added(HOST.counter(size), program, batches), rtol=1e-12)


def assert_same_totals(on, kinds, shape, program, *batches):
    with on.backend as backend:
        on_device = [placed(on, rows) for rows in batches]
        assert_fused(backend, Total(kinds, shape), program, on_device[0])
        found = added(backend.totals(kinds, shape), program, on_device)
    expected = added(HOST.totals(kinds, shape), program, batches)
    np.testing.assert_allclose(without_pivots(kinds, found), without_pivots(kinds, expected), rtol=1e-10, atol=1e-12)


def without_pivots(kinds, table):
    """Backends choose different pivots, so each is added to its mean."""
    slots, kept = iter(table[2:]), list(table[:2])
    for kind in kinds:
        kept += [next(slots) + next(slots), next(slots)] if kind == "spread" else [next(slots)]
    return np.array(kept)


def assert_same_map(on, program, rows, rtol=1e-12):
    with on.backend as backend:
        on_device = placed(on, rows)
        assert_fused(backend, Write(), program, on_device)
        found = [backend.to_host(values) for values in backend.map(program, on_device)]
    for number, (values, expected) in enumerate(zip(found, HOST.map(program, rows), strict=True)):
        assert (values.dtype, values.shape) == (expected.dtype, expected.shape), f"result {number}"
        if values.dtype.kind == "f":
            np.testing.assert_allclose(values, expected, rtol=rtol, err_msg=f"result {number}")
        else:
            np.testing.assert_array_equal(values, expected, err_msg=f"result {number}")
