"""The model of all learning curves that the `auto` sampler and stopper share."""
