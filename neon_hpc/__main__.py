"""The command line as `python -m neon_hpc`, which is how a submitted job calls it."""

from neon_hpc.cli import main

main()
