"""The name under which the command line imports RankInfo."""

from tuner.train.distributed.ranks import RankInfo

Place = RankInfo
