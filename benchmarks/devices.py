"""Batches of the modal solver on a GPU beside one core: the same numbers and gradients, and the time for a case.

python -m benchmarks.devices     It needs only torch and SciPy.
"""

import time

import torch

from neon_hpc.problems import Footprint, Helmholtz, Material, MetaAtom, Rectangle
from neon_hpc.solvers import modal


def pillars(sizes, kind):
    shape = Footprint(kind=kind, length=sizes[0], width=sizes[1])
    return MetaAtom(
        wavelength=0.532, period=0.4, height=0.6, shape=shape, material=Material(index=2.45), below=Material(index=1.46)
    )


def gratings(sizes):
    ridge = Rectangle(x=(-sizes[0], sizes[0]), y=(0, sizes[1]), material=Material(epsilon=12))
    return Helmholtz(
        wavelength=1.3, period=0.9, angle=10, polarization="Hz", below=Material(index=1.45), shapes=(ridge,)
    )


CASES = {
    "Rectangular pillars": (lambda sizes: pillars(sizes, "rectangle"), "jxx"),
    "Elliptical pillars": (lambda sizes: pillars(sizes, "ellipse"), "jxx"),
    "Gratings": (gratings, "t"),
}


def value_and_gradient(make, output, sizes):
    sizes = sizes.clone().requires_grad_()
    value = modal.solve(make(sizes))[output]
    value.real.sum().backward()
    return value.detach().cpu(), sizes.grad.cpu()


def seconds_each(make, output, sizes, batch):
    times = []
    for _ in range(2):  # the first warms up
        started = time.perf_counter()
        with torch.inference_mode():
            for part in sizes.split(batch, dim=1):
                modal.solve(make(part))[output].cpu()
        times.append(time.perf_counter() - started)
    return times[-1] / sizes.shape[1]


def main():
    torch.set_num_threads(1)
    sizes = 0.06 + 0.28 * torch.rand(2, 2048, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    print(torch.cuda.get_device_name(), "with torch", torch.__version__)
    for name, (make, output) in CASES.items():
        on_cpu, on_gpu = (value_and_gradient(make, output, sizes[:, :16].to(device)) for device in ("cpu", "cuda"))
        value, gradient = (float((a - b).abs().max() / a.abs().max()) for a, b in zip(on_cpu, on_gpu, strict=True))
        core, gpu = seconds_each(make, output, sizes[:, :64], 1), seconds_each(make, output, sizes.cuda(), 2048)
        print(
            f"{name}: {core * 1e3:.1f} ms on one core, {gpu * 1e3:.2f} ms on the GPU: {core / gpu:.0f}×. "
            f"Values differ by {value:.0e}, and gradients by {gradient:.0e}.",
            flush=True,
        )


if __name__ == "__main__":
    main()
