"""The routes. Each is one call of the Python API."""

import threading
from functools import lru_cache
from importlib.metadata import version
from importlib.resources import files
from itertools import islice
from pathlib import PurePath
from typing import Any

from fastapi import APIRouter, FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse

from storykin.errors import InputError, StorykinError
from storykin.library import Hit, Library
from storykin.library.explain import Explanation
from storykin.library.map.document import ASSETS
from storykin.model import Comparison
from storykin.reading import AspectTable, as_stories
from storykin.stories import Story
from storykin.web import schemas
from storykin.web.guards import MAP_HEADERS, guard, refusal

# Not from `mimetypes`, which on Windows may call a script plain text.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def build_app(library: Library, aspects: AspectTable | None) -> FastAPI:
    app = FastAPI(
        title="storykin",
        version=version("storykin"),
        openapi_url="/api/openapi.json",
        # Both of these pages load their scripts from the internet.
        docs_url=None,
        redoc_url=None,
        # Left on, these hand requests to any OpenTelemetry exporter that the environment names.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers={StorykinError: _expected_failure, RequestValidationError: _malformed},
    )
    app.include_router(_api(library, aspects), prefix="/api")
    app.include_router(_pages(library), include_in_schema=False)
    guard(app)
    return app


def _api(library: Library, aspects: AspectTable | None) -> APIRouter:
    router = APIRouter()

    def pasted(text: str) -> Story:
        if text.isspace():
            raise InputError("A story is empty. Paste its text.")
        (story,) = as_stories([text])
        return story if aspects is None else aspects.attach(story)

    @router.get("/library")
    def describe() -> dict[str, Any]:
        """The library's name, size, columns and model."""
        return {"name": library.path.name, **library.info()}

    @router.get("/story")
    def story(id: str) -> schemas.StoredStory:
        """One stored story."""
        return schemas.StoredStory.of(library.get(id))

    @router.post("/stories")
    def stories(asked: schemas.ListRequest) -> schemas.Listing:
        """The first stories that pass the filters, and how many do."""
        first = islice(library.stories(asked.filters), asked.limit)
        return schemas.Listing(library.count(asked.filters), list(map(schemas.StoredStory.of, first)))

    @router.post("/search")
    def search(asked: schemas.SearchRequest) -> list[Hit]:
        """The stories most like a text or a stored story, the closest first."""
        return library.search(
            None if asked.text is None else pasted(asked.text),
            asked.k or (None if asked.threshold is None else schemas.MAX_HITS),
            id=asked.id,
            threshold=asked.threshold,
            where=asked.filters,
            weights=asked.weights,
        )

    @router.post("/explain")
    def explain(asked: schemas.ExplainRequest) -> Explanation:
        """Two stories' score in each aspect, and the passages that correspond."""
        a, b = (pasted(one.text) if one.text else library.get(str(one.id)) for one in (asked.a, asked.b))
        return library.explain(a, b)

    @router.post("/compare")
    def compare(asked: schemas.CompareRequest) -> Comparison:
        """Whether A or B is closer to the anchor as a story."""
        return library.model.compare(pasted(asked.anchor_text), pasted(asked.text_a), pasted(asked.text_b))

    return router


def _pages(library: Library) -> APIRouter:
    router, drawing = APIRouter(), threading.Lock()
    shipped = [*(files(__package__) / "static").iterdir(), ASSETS / "theme.css", ASSETS / "dom.js"]
    static = {file.name: file for file in shipped}

    @lru_cache(maxsize=1)
    def drawn(version: str | None) -> bytes:
        return library.map().html().encode()

    @router.get("/map")
    def map_page() -> Response:
        with drawing:
            return HTMLResponse(drawn(library.version), headers=MAP_HEADERS)

    @router.get("/static/{name}")
    async def asset(name: str) -> Response:
        if name not in static:
            raise HTTPException(404)
        return Response(static[name].read_bytes(), media_type=_MEDIA_TYPES.get(PurePath(name).suffix))

    @router.get("/")
    async def page() -> Response:
        return await asset("index.html")

    return router


async def _expected_failure(request: Request, error: StorykinError) -> Response:
    return refusal(400 if isinstance(error, InputError) else 503, str(error))


async def _malformed(request: Request, error: RequestValidationError) -> Response:
    """One line, which unlike FastAPI's own answer does not send the whole story back."""
    deepest = max(error.errors(), key=lambda fault: len(fault["loc"]))
    place = ".".join(part for part in map(str, deepest["loc"]) if part.isidentifier() or part.isdigit())
    return refusal(422, f"{place}: {deepest['msg'].removeprefix('Value error, ')}.")
