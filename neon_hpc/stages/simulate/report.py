"""What a report shows of a simulation: its pictures beside the predicted ones, and both sets of scores."""

from collections.abc import Iterator

from neon_hpc.reports.parts import Part, Table
from neon_hpc.reports.reading import StageResults
from neon_hpc.reports.summary import spread
from neon_hpc.stages.design.report import CHANNEL_SETTINGS, MAX_DESIGNS, side_by_side, table_of_means

_PANELS = {"target": "target", "predicted_reconstruction": "predicted", "reconstruction": "by Maxwell's equations"}
_SCORES = ("psnr", "pcc", "efficiency", "strehl", "focusing_efficiency", "spot_width")


def parts(results: StageResults) -> Iterator[Part]:
    """Show the first and the last design, and the scores of all. Of the tiles, show only how exact they are."""
    data = results.small()
    if "tile" in data.dims:
        row = {"solved": len(results.done), "largest error estimate": float(data.error_estimate.max())}
        yield Table.of("Tiles", [row])
        return
    for number in reversed(spread(results.done[::-1], MAX_DESIGNS).tolist()):
        yield side_by_side(results, results.place(number), _PANELS)
    if "channels_used" in data.dims:
        data = data.sel(channels_used=data.channels_used.max())
    compared = [name for score in _SCORES if f"predicted_{score}" in data for name in (f"predicted_{score}", score)]
    caption = "By channel, as means over the designs"
    if (share := float(data.solved_share.min())) < 1:
        caption += f". {100 * share:.3g}% of the pillars are solved, and the others are given errors like theirs"
    yield table_of_means(caption, [data[name] for name in (*CHANNEL_SETTINGS, *compared, "library_error")], "channel")
    if "region" in data.dims:
        yield table_of_means("By region", [scores for scores in data.values() if "region" in scores.dims], "region")
