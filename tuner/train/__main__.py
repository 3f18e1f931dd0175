"""`python -m tuner.train [eval] ...`: the trainer where only its own libraries are installed."""

import sys

if __name__ == "__main__":
    if sys.argv[1:2] == ["eval"]:
        from tuner.train.evaluate.command import main

        sys.exit(main(sys.argv[2:]))
    from tuner.train.command import main

    sys.exit(main(sys.argv[1:]))
