"""The real driver module, with real CuPy and torch objects, and fakes for only the calls that need a GPU."""

import gc
import threading
import weakref
from types import SimpleNamespace

import pytest

pytestmark = pytest.mark.usefixtures("emulated")


class FakeStream:
    def __init__(self, machine, ptr):
        self.machine, self.ptr, self.capturing, self.done = machine, ptr, False, False

    def __enter__(self):
        self.machine.streams.append(self)

    def __exit__(self, *error):
        self.machine.streams.pop()

    def is_capturing(self):
        return self.capturing

    def record(self, event):
        event.recorded_on = self.ptr
        self.machine.events.append(event)
        return event

    def wait_event(self, event):
        self.machine.waits.append((event.recorded_on, self.ptr))


@pytest.fixture
def machine(monkeypatch):
    import cupy

    from gpueval.backends.cuda import driver

    machine = SimpleNamespace(module=driver, device=0, waits=[], events=[])
    machine.streams, machine.torch_stream = [FakeStream(machine, 0)], FakeStream(machine, 77)
    monkeypatch.setattr(cupy.cuda.runtime, "deviceGetAttribute", lambda attribute, number: 132)
    monkeypatch.setattr(cupy.cuda.runtime, "getDevice", lambda: machine.device)
    monkeypatch.setattr(cupy.cuda.runtime, "setDevice", lambda number: setattr(machine, "device", number))
    monkeypatch.setattr(cupy.cuda, "get_current_stream", lambda number: machine.streams[-1])
    monkeypatch.setattr(cupy.cuda, "Event", lambda disable_timing: SimpleNamespace(done=False))
    monkeypatch.setattr(driver, "_torch_stream", lambda number: machine.torch_stream)
    return machine


def test_a_block_selects_the_gpu_stream_and_allocator_and_restores_them(machine):
    import cupy

    def selected():
        return machine.device, machine.streams[-1].ptr, cupy.cuda.get_allocator()

    for_torch, before = machine.module.TorchDriver(1), selected()
    with pytest.raises(ZeroDivisionError), for_torch:
        with for_torch, machine.module.Driver(1):
            assert selected() == (1, 77, for_torch._allocate)
        with machine.module.Driver(2):
            assert machine.device == 2
        assert selected() == (1, 77, for_torch._allocate)
        raise ZeroDivisionError
    assert selected() == before


def test_a_block_in_another_thread_is_not_taken_for_a_nested_one(machine):
    for_torch, depths = machine.module.TorchDriver(0), []

    def enter():
        with for_torch:
            depths.append(len(machine.streams))

    with for_torch:
        enter()
        (thread := threading.Thread(target=enter)).start()
        thread.join()
    assert depths == [2, 3]


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32", "float64", "int64", "uint8", "bool"])
def test_a_tensor_is_viewed_in_place(machine, dtype):
    import torch

    whole = torch.zeros((4, 5, 6), dtype=getattr(torch, dtype))
    with machine.module.TorchDriver(0) as driver:
        for tensor in (
            whole,
            whole[1:, :-1, 1::2],
            whole.permute(2, 0, 1),
            whole[1, :, :1].expand(5, 9),
            whole[3, 4, 5],
        ):
            view = driver._borrow_tensor(tensor)
            assert (view.data.ptr, view.shape, view.dtype.name) == (tensor.data_ptr(), tensor.shape, dtype)
            assert view.strides == tuple(stride * tensor.itemsize for stride in tensor.stride())
            assert view.data.ptr + view.data.mem.size <= whole.data_ptr() + whole.nbytes
        assert driver._borrow_tensor(whole.new_empty((0, 3))).shape == (0, 3)
    assert machine.waits == []


def test_a_view_keeps_the_memory_and_not_the_autograd_graph(machine):
    import torch

    leaf = torch.ones(3, requires_grad=True)
    with machine.module.TorchDriver(0) as driver:
        view, plain = driver._borrow_tensor(leaf * leaf), driver._borrow_tensor(tensor := torch.ones(3))
    leaf, tensor = weakref.ref(leaf), weakref.ref(tensor)
    gc.collect()
    assert leaf() is None and view.shape == (3,)
    assert tensor().data_ptr() == plain.data.ptr


def test_a_tensor_among_cupy_arrays_is_waited_for_except_in_a_capture(machine):
    import torch

    with machine.module.Driver(0) as driver:
        driver._borrow_tensor(torch.ones(3))
        machine.torch_stream.capturing = True
        driver._borrow_tensor(torch.ones(3))
    assert machine.waits == [(77, 0)]


def test_a_jax_array_is_held_until_the_stream_has_passed_it(machine, monkeypatch):
    import cupy
    import numpy as np

    monkeypatch.setattr(cupy, "from_dlpack", lambda x: x)
    monkeypatch.setattr(machine.module, "_in_flight", type(machine.module._in_flight)())

    def borrowed():
        with machine.module.JaxDriver(0) as driver:
            return weakref.ref(driver._borrow_jax(np.ones(3)))

    first, second = borrowed(), borrowed()
    assert first() is not None
    machine.events[0].done = True
    borrowed()
    assert first() is None and second() is not None
    machine.streams[-1].done = True
    assert borrowed()() is None
