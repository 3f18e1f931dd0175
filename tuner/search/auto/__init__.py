"""Successive halving that goes by forecasts of final results. The `auto` sampler and stopper share it."""
