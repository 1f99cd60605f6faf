"""Every torch path on a stand-in for a GPU and, where there is one, on CUDA. Both are compared with the CPU.

These tests need neither Ray nor Zarr nor pydantic. On a machine without them, leave the other tests' fixtures out:

    python -m pytest --confcutdir=tests/gpu tests/gpu
"""
