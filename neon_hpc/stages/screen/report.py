"""What a report shows of a screen: its searches side by side, their best designs, and how well they were predicted."""

from collections.abc import Iterator

import numpy as np
import xarray
from matplotlib.axes import Axes

from neon_hpc.reports.drawing import flowing_panels, label
from neon_hpc.reports.parts import Part, Picture, Table, cell
from neon_hpc.reports.reading import StageResults, loaded
from neon_hpc.reports.summary import spread
from neon_hpc.stages.screen.comparison import compare

MAX_DESIGNS = 12
MAX_OUTPUTS = 2
MAX_POINTS = 5000


def parts(results: StageResults) -> Iterator[Part]:
    """Show the comparison, the best confirmed designs, and the surrogate's predictions beside the solver's results."""
    data = results.small()
    yield compare(data).table()
    places = [results.place(number) for number in _best_searches(results, data)]
    yield _best_designs(results, places)
    yield _beside_solver(results, data, places[0] if places else None)


def _best_searches(results: StageResults, data: xarray.Dataset) -> list[int]:
    """Give the numbers of the cases whose first design is feasible, the best first."""
    costs = (data.attrs["sign"] * data.objective).where(data.feasible > 0)
    first_costs = costs.isel(rank=0).transpose(*results.dims).values.ravel()
    return [number for number in np.argsort(first_costs)[:MAX_DESIGNS].tolist() if np.isfinite(first_costs[number])]


def _best_designs(results: StageResults, places: list[dict[str, int]]) -> Table:
    names = [*results.data.attrs["design_parameters"], "objective", "predicted_objective"]
    designs = loaded(results.data[names].isel(rank=0))
    rows = []
    for place in places:
        design = designs.isel(place)
        rows.append({label(design[name]): cell(design[name].item()) for name in (*results.dims, *names)})
    return Table.of("The best confirmed design of each search, best first. The objective is the solver's.", rows)


def _beside_solver(results: StageResults, data: xarray.Dataset, best: dict[str, int] | None) -> Picture:
    """Draw all predicted objectives against the true ones, and the best design's outputs along a numeric axis."""
    variables = results.group.variables
    outputs = [name for name in variables if f"predicted_{name}" in results.data and name != "objective"]
    dims_after_rank = variables[outputs[0]].dims[1:]
    numeric_dims = [dim for dim in dims_after_rank if data[dim].dtype.kind in "if"]
    shown = outputs[:MAX_OUTPUTS] if numeric_dims and best is not None else []
    figure, axes = flowing_panels(1 + len(shown), size=(3.6, 2.8))
    _draw_objectives(axes[0], data)
    for panel, name in zip(axes[1:], shown, strict=True):
        design = results.data[[name, f"predicted_{name}"]].isel(best).isel(rank=0)
        _draw_output(panel, design, name, numeric_dims[-1])
    return Picture.of("The surrogate beside the solver", figure)


def _draw_objectives(panel: Axes, data: xarray.Dataset) -> None:
    points = spread(np.arange(data.objective.size), MAX_POINTS)
    panel.scatter(data.predicted_objective.values.ravel()[points], data.objective.values.ravel()[points], s=8)
    centre = float(data.objective.fillna(data.predicted_objective).mean())
    panel.axline((centre, centre), slope=1, color="0.6", linewidth=0.8)
    panel.set(xlabel="predicted objective", ylabel="solver's objective", title="all confirmed designs")


def _draw_output(panel: Axes, design: xarray.Dataset, name: str, along: str) -> None:
    """Draw one output, solved and predicted, at the first value of all dimensions but one."""
    curves = loaded(design.isel({dim: 0 for dim in design.dims if dim != along}).sortby(along))
    is_complex = curves[name].dtype.kind == "c"
    for key, look, legend in ((name, "o-", "solver"), (f"predicted_{name}", "x--", "surrogate")):
        values = abs(curves[key]) if is_complex else curves[key]
        panel.plot(curves[along], values, look, label=legend, markersize=5)
    y_label = label(curves[name], "|{}|" if is_complex else "{}")
    panel.set(xlabel=label(curves[along]), ylabel=y_label, title="the best design")
    panel.legend()
