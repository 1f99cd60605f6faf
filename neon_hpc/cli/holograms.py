"""What `neon-hpc design` prints."""

import json
from pathlib import Path

from neon_hpc.api.holograms import Design
from neon_hpc.cli.tables import print_table

HEADINGS = {
    "psnr": "PSNR, dB",
    "ms_ssim": "MS-SSIM",
    "pcc": "PCC",
    "efficiency": "efficiency",
    "undiffracted": "undiffracted",
    "glass_psnr": "glass, dB",
}


def design(result: Design, mask: Path, as_json: bool) -> None:
    """Print a design's scores for each channel and where its files are, as a table or as JSON with every score."""
    channels = list(map(str, result.channels))
    if as_json:
        scores = {name: values.tolist() for name, values in result.scores.items()}
        print(json.dumps({"mask": str(mask), "preview": str(result.preview), "channels": channels, **scores}, indent=2))
        return
    shown = [result.scores[name] for name in HEADINGS]
    lines = [[channel, *(f"{score[number]:.3g}" for score in shown)] for number, channel in enumerate(channels)]
    lines.append(["mean", *(f"{score.mean():.3g}" for score in shown)])
    print_table(["channel", *HEADINGS.values()], lines)
    rows, columns = result.length.shape
    print(f"Mask: {mask} ({columns} × {rows} pillars)")
    print(f"Preview, with fabrication noise: {result.preview}")
