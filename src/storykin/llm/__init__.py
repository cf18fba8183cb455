"""Asking language models: for aspects, for judgments and for training data."""

from storykin.llm.aspects import extract_aspects
from storykin.llm.client import LLM
from storykin.llm.judge import Judge, Verdict
from storykin.llm.messages import Failure, LLMError
from storykin.llm.usage import Usage

__all__ = ["LLM", "Failure", "Judge", "LLMError", "Usage", "Verdict", "extract_aspects"]
