import pytest

from storykin.llm.aspects import Aspects
from storykin.llm.messages import Request
from tests.llm_server import llm_server

__all__ = ["llm_server"]


@pytest.fixture
def ask():
    """Ask an LLM about some stories. Gives each one's theme, or its failure."""

    def themes(llm, *stories):
        results = llm.ask([Request("Describe it.", {"story": story}, Aspects) for story in stories])
        return [getattr(result, "theme", result) for result in results]

    return themes
