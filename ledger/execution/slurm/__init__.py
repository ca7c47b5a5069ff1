"""Runs claims as the tasks of Slurm job arrays."""
