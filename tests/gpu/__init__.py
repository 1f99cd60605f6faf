"""Every torch path on a stand-in for a GPU and, where there is one, on CUDA. Both are compared with the CPU.

Only the tests of whole campaigns need Zarr and pydantic, and none needs Ray. On a machine without those packages:

    python -m pytest --confcutdir=tests/gpu tests/gpu
"""
