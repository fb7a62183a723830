import numpy as np
import pytest

from gpueval.backends.random import below, draw, random_bits, seed_of, stream_key


def splitmix64(state, count):
    """The published sequential generator, in unbounded integers."""
    outputs = []
    for _ in range(count):
        z = state = (state + 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        outputs.append(z ^ z >> 31)
    return outputs


def test_the_published_outputs():
    assert [random_bits(1234567, i) % 2**64 for i in range(3)] == [
        6457827717110365317,
        3203168211198807973,
        9817491932198370423,
    ]


@pytest.mark.parametrize("seed", [0, 1, 2**63, 2**64 - 1])
@pytest.mark.parametrize("n", [None, 1, 7, 2**31 - 1, 2**31, 2**32 + 5, 2**63 - 1])
def test_draws_equal_exact_arithmetic(on, seed, n):
    expected = splitmix64(splitmix64(splitmix64(seed, 1)[0], 4)[3], 130)[10:]
    with on.backend as backend:
        drawn = backend.to_host(draw(backend, stream_key(seed, 3), slice(10, 130), n)).tolist()
    assert [value % 2**64 for value in drawn] == [value if n is None else value * n >> 64 for value in expected]


def test_arrays_of_streams_and_bounds():
    keys = stream_key(5, np.arange(4))
    assert keys.tolist() == [stream_key(5, stream) for stream in range(4)]
    bounds = [1, 10, 2**40, 2**63 - 1]
    assert below(keys, np.array(bounds)).tolist() == [
        key % 2**64 * n >> 64 for key, n in zip(keys.tolist(), bounds, strict=True)
    ]


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_a_generator_supplies_one_seed_and_moves_on(make):
    generator = make(3)
    assert seed_of(generator) == seed_of(make(3)) != seed_of(generator)


def test_no_seed_is_fresh():
    assert seed_of(None) != seed_of(None)


@pytest.mark.parametrize("bad", [-1, 2**64, 1.0, "1", True])
def test_bad_seeds(bad):
    with pytest.raises(ValueError, match="random_state"):
        seed_of(bad)
