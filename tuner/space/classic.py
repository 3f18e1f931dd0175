"""The keys that the classic tuner gave a meaning to."""

from tuner.train.settings import CLASSIC_KEYS

FIELDS = CLASSIC_KEYS
EXTRA_FIELDS = ("q_inits", "q_steps", "q_sfs")  # fields 12 to 14 in some classic folders
IGNORED = (*EXTRA_FIELDS, "lr_gamma_freq_min", "lr_gamma_freq_max", "lr_gamma_warmup")
COUNTS = {"num_lr_gamma_samples": "lr_gamma", "num_lr_samples": "lr_value"}  # in the order of sampling
