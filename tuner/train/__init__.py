"""The trainer. It knows nothing of Slurm or searches."""

LEAST = {"torch": (2, 11), "torchvision": (0, 26), "numpy": (1, 23), "PIL": (9, 1)}  # the oldest versions

# How labels are read and validation is decoded. A sweep or a checkpoint keeps the format that it began with.
# Format 1 took a table's text as it stood, sorted numbered class folders as text, and validated with nvJPEG.
RESULTS_FORMAT = 2
FORMAT_VARIABLE = "TUNE_RESULTS_FORMAT"  # an older sweep's

# With one of these set, a trial serves `tune test` or `tune doctor --job`.
TEST_VARIABLE = "TUNE_SCORE_TEST"  # it trains nothing, and scores its `weights` on the test split
COMPARE_VARIABLE = "TUNE_COMPARE_PATHS"  # it first compares the fast path with the plain one
COMPARISON = "comparison.json"  # in its output folder

# A row has these keys while they hold. Listings read a trial's keys, and so can say it.
REMARKS = {
    "validated_on_test": (
        "the data has no validation split, so `val` is its test split, and whatever is chosen by it scores "
        "too well. Set val_fraction, such as 0.1, to keep the test split for `tune test`"
    ),
    "without_cuda_graph": "capturing a CUDA graph failed, so training went on without one; the log says why",
    "without_compile": "compiling failed, so training went on without it; the log says why",
    # Only in results of format 1.
    "without_nvjpeg": "decoding on the GPU failed, so the CPU decoded the images; the log says why",
}
