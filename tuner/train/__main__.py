"""`python -m tuner.train [eval] ...`: the trainer where only its own libraries are installed."""

import sys

from tuner.train import command
from tuner.train.errors import run_and_leave
from tuner.train.evaluate import command as eval_command

if __name__ == "__main__":
    if sys.argv[1:2] == ["eval"]:
        run_and_leave(eval_command.main, sys.argv[2:])
    run_and_leave(command.main, sys.argv[1:])
