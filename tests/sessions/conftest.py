import pytest

from tests.kit import REFERENCE
from tests.sessions.support import record_a_session


@pytest.fixture(scope="session")
def stored(tmp_path_factory):
    """The recording and the log of a session of `dsh-ref`. No test changes them."""
    return record_a_session(REFERENCE, tmp_path_factory.mktemp("session"))
