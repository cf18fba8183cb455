import threading

import pytest

from storykin import Library, web
from tests.browser import AWKWARD_ROWS
from tests.stories import EXAMPLES


@pytest.fixture(scope="package")
def library(tmp_path_factory):
    """The example stories and some awkward ones, read by the real model."""
    library = Library(tmp_path_factory.mktemp("web") / "tales")
    library.add(EXAMPLES / "stories.csv")
    library.add(AWKWARD_ROWS)
    return library


@pytest.fixture(scope="package")
def address(library):
    uvicorn = pytest.importorskip("uvicorn")
    server = uvicorn.Server(uvicorn.Config(web.create_app(library), log_level="warning", ws="none"))
    with web.listen(0) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join()
