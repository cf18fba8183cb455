import pytest


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    """One throwaway cache for the whole run, so that each real engine is built once."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STORYKIN_HOME", str(tmp_path_factory.mktemp("home")))
        yield
