"""A problem of a campaign file as a function that torch can differentiate."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor


def differentiable(
    campaign: str | Path, problem: str, *, variables: Mapping[str, object] | None = None
) -> "Callable[..., dict[str, Tensor]]":
    """Make a problem of a campaign file into a function from its parameters to its outputs, with gradients.

    The function takes each parameter as a keyword: text, a number, an array or a tensor, with lengths in µm and angles
    in degrees. Arrays and tensors broadcast to a batch, but for the last two axes of a pixel map. It solves by the
    modal method, whatever `method` says, in double precision and on the tensors' device.

    Args:
        campaign: The campaign file. Its stages are not read.
        problem: The name of a periodic problem in it.
        variables: Values in place of the file's variables, as --set gives them.

    Returns:
        The function. It gives a tensor for each of the solver's outputs, and for each under the problem's `outputs`.

    Raises:
        InputError: The file has no such problem. The function raises it too, for parameters that do not fit.

    Example:
        >>> fin = differentiable("crossed.yaml", "fin")
        >>> rotation = torch.tensor([10.0, 30.0], requires_grad=True)
        >>> fin(rotation=rotation)["jxy"].abs().sum().backward()
    """
    from neon_hpc.campaign.campaign import ReadCampaign
    from neon_hpc.stages.sweep.differentiable import ProblemOfTensors

    read = ReadCampaign(campaign, variables, needs_stages=False)
    return ProblemOfTensors(read.problem(problem), read.context)
