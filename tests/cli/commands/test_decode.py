import json

from tests.support.cli import tune
from tuner.space import names

CONFIG = "0.2_0.92_1_0.9_0_100_64_4e-05_0_False_fixedStep2"


def test_decode_takes_a_string_or_the_path_of_a_log():
    assert json.loads(tune("decode", "epoch=9+lr=0.1").stdout) == {"epoch": 9, "lr": 0.1}
    path = f"runs/out/tmps/ImageNet_vgg11@{CONFIG}@out/checkpoints/log.txt"
    expected = {"run": "ImageNet_vgg11", "out": "out"} | names.decode(CONFIG)
    assert json.loads(tune("decode", path).stdout) == expected
