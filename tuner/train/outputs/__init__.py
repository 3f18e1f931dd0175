"""A trial's files and logs: checkpoints, metrics, progress and TensorBoard events."""
