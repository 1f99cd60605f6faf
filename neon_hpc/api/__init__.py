"""What `import neon_hpc` offers."""
