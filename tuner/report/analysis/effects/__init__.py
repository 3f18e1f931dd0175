"""What mattered: one model of a sweep's results, from which the importances, profiles and heat maps all come.

`space` says what was searched, `rungs` brings the trials to equal progress, `terms` splits a function over
the space into the parts of keys and pairs, `regression` and `model` estimate those, and `summary` reads them.
"""
