"""A device that computes on the CPU, says that it is CUDA, and refuses what CUDA refuses.

A tensor is on it if its storage bears a mark, so that views and parameters are too. Every call of a torch function
passes through `StandIn`, which checks the operands and marks the results. Autograd's own formulas are not checked, but
those that we wrote are.
"""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import BackwardCFunction
from torch.overrides import TorchFunctionMode

from neon_hpc.holography.replay import WARM_UP_CALLS

DEVICE = torch.device("cuda", 99)  # no real one, so that no cache confuses the two
FREE_BYTES = 10**9

# These take a single number from the CPU beside tensors on a GPU.
_ARITHMETIC = {"add", "sub", "rsub", "mul", "div", "truediv", "rdiv", "pow", "eq", "ne", "lt", "le", "gt", "ge"}
_TAKE_CPU_NUMBERS = _ARITHMETIC | {"foreach_mul"}
# These move tensors, set them or differentiate them, wherever they lie.
_TAKE_ANY_DEVICES = {"set", "has_compatible_shallow_copy_type", "backward", "grad", "copy"}
_COPY_IN = {"tensor", "as_tensor"}
_INDEXING = {"getitem", "setitem"}
# These make the CPU wait for the GPU, which is impossible while a CUDA graph is recorded.
_WAITS = {"item", "tolist", "bool", "float_of", "int_of", "index", "nonzero", "unique", "new_tensor"} | _COPY_IN
_PLACES = {"device": DEVICE, "is_cuda": True, "is_cpu": False}


def _tensors(node):
    if isinstance(node, Tensor):
        return [node]
    if isinstance(node, dict):
        node = list(node.values())
    return [tensor for part in node for tensor in _tensors(part)] if isinstance(node, tuple | list) else []


def _is_marked(tensor):
    return hasattr(tensor.untyped_storage(), "is_on_stand_in")


def _marked(result):
    for tensor in _tensors(result):
        tensor.untyped_storage().is_on_stand_in = True
    return result


def _is_cuda(device):
    return device is not None and torch.device(device).type == "cuda"


def _name_of(function):
    """Give a function's name without underscores, which is the same for its operator and its form in place."""
    name = function.__name__
    if name == "__get__":
        return function.__self__.__name__
    if name in ("__float__", "__int__"):
        return f"{name.strip('_')}_of"
    name = name.strip("_")
    return name[1:] if name[0] in "ri" and name[1:] in _ARITHMETIC else name


def _check_operands(name, args, kwargs):
    with_array = name in _ARITHMETIC and any(isinstance(arg, np.ndarray) for arg in args)
    if with_array or (name in ("numpy", "array") and not kwargs.get("force")):
        raise TypeError("can't convert cuda device type tensor to numpy.")
    # Indices may lie on the CPU.
    operands = _tensors([args[0], args[2:]] if name in _INDEXING else [args, kwargs])
    for tensor in operands:
        is_excused = name in _TAKE_ANY_DEVICES or (name in _TAKE_CPU_NUMBERS and not tensor.ndim)
        if not (_is_marked(tensor) or is_excused):
            raise RuntimeError(f"{name}: expected all tensors on one device, but {tensor.shape} is on the CPU.")


def _check_generator(generator, is_on_device):
    if generator and getattr(generator, "is_on_stand_in", False) != is_on_device:
        raise RuntimeError("Expected a generator on the device of the result.")


def _waits(name, args):
    """Say whether a call on a GPU takes numbers from the CPU, or gives it some."""
    if name not in _INDEXING:
        return name in _WAITS
    indices = args[1] if isinstance(args[1], tuple) else (args[1],)
    return any(isinstance(index, list | np.ndarray) for index in indices) or not all(map(_is_marked, _tensors(indices)))


class Generator(torch.Generator):
    """A generator that remembers whether it was asked for on CUDA, and then draws other numbers, as CUDA's does."""

    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        generator.is_on_stand_in = _is_cuda(device)
        return generator

    def __init__(self, device="cpu"):
        pass

    def manual_seed(self, seed):
        return super().manual_seed(seed + 1000 * self.is_on_stand_in)


class StandIn(TorchFunctionMode):
    is_recording = False

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        name = _name_of(function)
        if name in _PLACES and function is not torch.device and _is_marked(args[0]):
            return _PLACES[name]
        if name in ("to", "cpu", "cuda"):
            return self._moved(name, args[0], args[1:], kwargs)
        if name == "parse_to":
            return function(*args, **kwargs)
        if name in _COPY_IN and isinstance(args[0], Tensor) and kwargs.get("device"):
            args = (self._moved("to", args[0], [kwargs["device"]], {}), *args[1:])
        return self._computed(function, name, args, kwargs)

    def _computed(self, function, name, args, kwargs):
        is_on_device = any(map(_is_marked, _tensors([args, kwargs])))
        if kwargs.get("device") is not None:
            is_on_device = _is_cuda(kwargs["device"])
            kwargs["device"] = "cpu" if is_on_device else kwargs["device"]
        elif is_on_device:
            _check_operands(name, args, kwargs)
        if is_on_device and _waits(name, args):
            self._wait(name)
        _check_generator(kwargs.get("generator"), is_on_device)

        result = function(*args, **kwargs)
        if function is torch.autograd.grad:  # each gradient lies where its input does
            _marked([slope for source, slope in zip(_tensors(args[1]), result, strict=True) if _is_marked(source)])
        elif is_on_device and name != "copy":
            _marked(result)
        return result

    def _moved(self, name, tensor, args, kwargs):
        was_on_device = _is_marked(tensor)
        goes_to_device = was_on_device if name == "to" else name == "cuda"
        others = []
        for arg in [*args, kwargs.pop("device", None)]:
            if isinstance(arg, Tensor):
                goes_to_device = _is_marked(arg)
                kwargs["dtype"] = arg.dtype
            elif isinstance(arg, str | torch.device):
                goes_to_device = _is_cuda(arg)
            elif isinstance(arg, torch.dtype):
                others.append(arg)
        if goes_to_device != was_on_device:
            self._wait(name)
            kwargs["copy"] = True
        moved = tensor.to(tensor.device, *others, **kwargs)
        return _marked(moved) if goes_to_device else moved

    def _wait(self, cause):
        if self.is_recording:
            raise RuntimeError(f"{cause}: operation not permitted when stream is capturing.")


@contextmanager
def stand_in():
    """Give a device that stands in for a GPU, for as long as the context lasts."""
    mode = StandIn()
    plain_backward = BackwardCFunction.apply

    def checked_backward(context, *gradients):
        _marked(gradients)
        with mode:
            return plain_backward(context, *gradients)

    class Replay:
        """Calls the function every time, but once it has warmed up under the rules for recording a graph."""

        def __init__(self, function):
            self.function = function
            self.calls = 0

        def __call__(self, values):
            self.calls += 1
            with patch.object(mode, "is_recording", self.calls > WARM_UP_CALLS):
                return self.function(values)

    def computed_once(function, *arguments, use_reentrant):
        """Autograd would compute it again outside the mode, and so as a CPU does."""
        return function(*arguments)

    replacements = {
        "torch.Generator": Generator,
        "torch.backends.cuda.is_built": lambda: True,
        "torch.cuda.is_bf16_supported": lambda including_emulation: False,
        "torch.cuda.mem_get_info": lambda device: (FREE_BYTES, FREE_BYTES),
        "torch.cuda.memory_reserved": lambda device: 0,
        "torch.cuda.memory_allocated": lambda device: 0,
        "neon_hpc.holography.training.Replay": Replay,
        "neon_hpc.holography.unrolled.checkpoint": computed_once,
        "neon_hpc.holography.atom_network.checkpoint": computed_once,
    }
    with ExitStack() as stack:
        for target, replacement in replacements.items():
            stack.enter_context(patch(target, replacement))
        stack.enter_context(patch.object(BackwardCFunction, "apply", checked_backward))
        stack.enter_context(mode)
        yield DEVICE
