from tests.support.site_fixtures import *  # noqa: F403
