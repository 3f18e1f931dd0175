"""Sites, job scripts, Slurm, containers, and the backend without Slurm."""
