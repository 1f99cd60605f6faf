"""Holding a GPU's answers to the CPU's."""

import numpy as np
import torch

CPU = torch.device("cpu")


def fetched(tensors, device):
    """Give tensors by name as arrays, once each is seen to lie on the device."""
    assert {tensor.device.type for tensor in tensors.values()} == {device.type}
    return {name: tensor.detach().resolve_conj().cpu().numpy() for name, tensor in tensors.items()}


def assert_alike(results, expected, **tolerances):
    assert list(results) == list(expected)
    for name, values in expected.items():
        assert np.shape(results[name]) == np.shape(values), name
        np.testing.assert_allclose(results[name], values, equal_nan=False, err_msg=name, **{"rtol": 0} | tolerances)


def assert_as_on_cpu(on_gpu, function, **tolerances):
    """Check that a function of the device gives the same arrays by name on both."""
    assert_alike(on_gpu(function), function(CPU), **tolerances)
