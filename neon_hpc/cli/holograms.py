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
    names, (rows, columns) = list(map(str, result.channels)), result.length.shape
    if as_json:
        found = {name: values.tolist() for name, values in result.scores.items()}
        print(json.dumps({"mask": str(mask), "preview": str(result.preview), "channels": names, **found}, indent=2))
        return
    lines = [[name, *(f"{result.scores[key][row]:.3g}" for key in HEADINGS)] for row, name in enumerate(names)]
    print_table(
        ["channel", *HEADINGS.values()], [*lines, ["mean", *(f"{result.scores[key].mean():.3g}" for key in HEADINGS)]]
    )
    print(f"Mask: {mask} ({columns} × {rows} pillars)\nPreview, with fabrication noise: {result.preview}")
