"""Finding, reading and choosing site profiles. Their keys are declared in store/profile.py."""
