"""A tensor that is not plain memory is resolved or refused, on every backend that takes tensors."""

import numpy as np
import pytest

import gpueval
from gpueval.metrics import mean_squared_error
from tests.placements import OTHER_LIBRARIES, PLACEMENTS, Torch, as_parameters

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # Torch calls several of these tensors prototypes.

Y, PREDICTED = np.float32([1, 0, -2, 4]), np.float32([3, 0, 0, -1])
MSE = 33 / 4
TAKE_TENSORS = {name: place for name, place in (PLACEMENTS | OTHER_LIBRARIES).items() if issubclass(place, Torch)}


@pytest.fixture(params=as_parameters(TAKE_TENSORS))
def on(request, monkeypatch):
    return request.param(monkeypatch)


class WithMethods(torch.Tensor):
    pass


class Wrapper(torch.Tensor):
    @classmethod
    def __torch_dispatch__(cls, operator, types, arguments=(), options=None):
        raise AssertionError(f"{operator} was run on a tensor with no memory")


def wrapper(x):
    return torch.Tensor._make_wrapper_subclass(Wrapper, x.shape, dtype=x.dtype, device=x.device)


def awaited(x):
    from torch.distributed._functional_collectives import AsyncCollectiveTensor

    return AsyncCollectiveTensor(x)


def freed(x):
    x = x.clone()
    x.untyped_storage().resize_(0)
    return x


RESOLVED = {
    "negative bit": lambda on: on((-1j * PREDICTED).astype(np.complex64)).conj().imag,
    "negative bit on bfloat16": lambda on: on(-PREDICTED, "bfloat16")._neg_view(),
    "parameter": lambda on: torch.nn.Parameter(on(PREDICTED)),
    "subclass with methods": lambda on: on(PREDICTED).as_subclass(WithMethods),
    "result of a collective": lambda on: awaited(on(PREDICTED)),
}
REFUSED = {
    "does not hold its values": wrapper,
    "storage was freed": freed,
    "sparse_coo is not dense": lambda x: x.cpu().to_sparse().to(x.device),
    "not rectangular": lambda x: torch.nested.as_nested_tensor(x[None]),
}


@pytest.mark.parametrize("name", RESOLVED)
def test_a_tensor_is_resolved(on, name):
    assert mean_squared_error(on(Y), RESOLVED[name](on)) == MSE


def test_a_quantized_tensor_gives_the_values_that_it_stands_for():
    assert mean_squared_error(Y, torch.quantize_per_tensor(torch.from_numpy(PREDICTED), 0.5, 3, torch.qint8)) == MSE


@pytest.mark.parametrize("message", REFUSED)
def test_a_tensor_is_refused_and_changes_nothing(on, message):
    evaluator = gpueval.Evaluator(["mse"], task="regression")
    evaluator.update(on(Y), on(PREDICTED))
    with pytest.raises(ValueError, match=message):
        evaluator.update(on(Y), REFUSED[message](on(PREDICTED)))
    assert evaluator.compute() == {"mse": MSE}


def test_a_tensor_inside_a_transform_is_refused(on):
    with pytest.raises(ValueError, match="outside any transform"):
        torch.vmap(lambda x: torch.tensor(mean_squared_error(Y, x)))(on(PREDICTED[None]))


def test_a_dtensor_is_read_only_if_this_rank_holds_all_of_it(on):
    from torch.distributed.tensor import DeviceMesh, DTensor, Partial, Replicate, Shard

    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    try:
        mesh = DeviceMesh(on.device, [0])
        assert mean_squared_error(Y, DTensor.from_local(on(PREDICTED), mesh, [Replicate()])) == MSE
        for placement in (Shard(0), Partial()):
            with pytest.raises(ValueError, match=r"only a part of a DTensor.*full_tensor"):
                mean_squared_error(Y, DTensor.from_local(on(PREDICTED), mesh, [placement]))
    finally:
        torch.distributed.destroy_process_group()
