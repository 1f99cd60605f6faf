from neon_hpc.cli import main

main()
