from tests.report.conftest import project, run, runs

__all__ = ["project", "run", "runs"]
