"""The keys that the classic tuner gave a meaning to."""

FIELDS = (
    *("lr_value", "lr_gamma", "lr_gamma_freq", "init_decay", "track_size", "epoch"),
    *("batch_size", "weight_decay", "momentum", "drop_back", "step_type"),
)
EXTRA_FIELDS = ("q_inits", "q_steps", "q_sfs")  # fields 12 to 14 in some classic folders
IGNORED = (*EXTRA_FIELDS, "lr_gamma_freq_min", "lr_gamma_freq_max", "lr_gamma_warmup")
COUNTS = {"num_lr_gamma_samples": "lr_gamma", "num_lr_samples": "lr_value"}  # in the order of sampling
