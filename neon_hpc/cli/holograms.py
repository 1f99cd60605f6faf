"""What `neon-hpc design` prints."""

import json
from pathlib import Path

from neon_hpc.api.holograms import Design
from neon_hpc.cli.tables import print_table
from neon_hpc.holography.scoring_terms import LIBRARY, LIBRARY_ALONE

HEADINGS = {
    "psnr": "PSNR, dB",
    "ms_ssim": "MS-SSIM",
    "pcc": "PCC",
    "efficiency": "efficiency",
    "undiffracted": "undiffracted",
    "library_psnr": "library, dB",
    "glass_psnr": "glass, dB",
}


def design(result: Design, mask: Path, as_json: bool) -> None:
    """Print a design's scores for each channel and where its files are, as a table or as JSON with every score."""
    channels = list(map(str, result.channels))
    if as_json:
        scores = {name: values.tolist() for name, values in result.scores.items()}
        print(json.dumps({"mask": str(mask), "preview": str(result.preview), "channels": channels, **scores}, indent=2))
        return
    headings = HEADINGS
    if "psnr" not in result.scores:
        print(f"By {LIBRARY_ALONE}:")
        headings = {LIBRARY + name: heading for name, heading in HEADINGS.items()} | {
            "glass_psnr": HEADINGS["glass_psnr"]
        }
    headings = {name: heading for name, heading in headings.items() if name in result.scores}
    shown = [result.scores[name] for name in headings]
    lines = [[channel, *(f"{score[number]:.3g}" for score in shown)] for number, channel in enumerate(channels)]
    lines.append(["mean", *(f"{score.mean():.3g}" for score in shown)])
    print_table(["channel", *headings.values()], lines)
    rows, columns = result.length.shape
    print(f"Mask: {mask} ({columns} × {rows} pillars)")
    print(f"Preview, with fabrication noise: {result.preview}")
