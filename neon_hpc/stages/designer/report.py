"""What a report shows of a designer's training."""

from collections.abc import Iterator

from neon_hpc.reports.drawing import flowing_panels, label
from neon_hpc.reports.parts import Part, Picture
from neon_hpc.reports.reading import StageResults


def parts(results: StageResults) -> Iterator[Part]:
    """Show the loss and each score on the validation targets, against the step."""
    data = results.small()
    names = [name for name in results.group.variables if data[name].notnull().any()]
    figure, axes = flowing_panels(len(names), 4, (2.6, 2.3))
    for panel, name in zip(axes, names, strict=True):
        panel.plot(data.step, data[name], "o-")
        panel.set(xlabel="step", ylabel=label(data[name], "training {}" if name == "loss" else "validation {}"))
    yield Picture.of("Training", figure)
