"""What each family of encoders expects around a text, and how its vector is pooled."""

import json
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

# Story similarity is symmetric, so every story gets the same prefix.
_E5 = re.compile(r"(^|[/\\-])e5-(small|base|large)(?!.*instruct)", re.IGNORECASE)
_SYMMETRIC_PROMPTS = ("sts", "sts_query", "sentencesimilarity", "text-matching", "clustering")
_INSTRUCTED = re.compile(r"Instruct: .*(\nQuery: ?)", re.DOTALL)


@dataclass(frozen=True)
class Convention:
    """How an encoder was trained to be used. What is left out is as its own files say."""

    prefix: str = ""
    # Takes the prefix's place when there is an instruction.
    template: str | None = None
    pooling: Literal["mean", "cls", "lasttoken"] | None = None
    window: int | None = None
    pads_left: bool = False
    # The control tokens around a text, `$A`, in place of those that the tokenizer would add.
    frame: str | None = None

    def prefix_for(self, instruction: str | None) -> str:
        return self.template.format(instruction) if self.template and instruction else self.prefix


_DECODER = Convention(pooling="lasttoken", pads_left=True)
_E5_MISTRAL = replace(_DECODER, template="Instruct: {}\nQuery: ", window=4096, frame="<s> $A </s>")
# Its authors use Mistral's own tokenizer, which closes a text with no token.
_STORY_EMB = replace(
    _DECODER,
    prefix="Retrieve stories with a similar narrative to the given story: ",
    window=5000,
    frame="<s> $A",
)
_QZHOU = Convention(template="Instruct: {}\nQuery:", pooling="mean", window=8192, pads_left=True)
_QWEN3 = replace(_DECODER, template=_QZHOU.template, frame="$A <|endoftext|>")

# An architecture, a pattern in the name, and the convention. story-emb comes before its base, e5-mistral.
_FAMILIES = (
    ("mistral", "story[-_]?emb", _STORY_EMB),
    ("mistral", "e5[-_]mistral", _E5_MISTRAL),
    ("qwen2", "qzhou", _QZHOU),
    ("qwen3", "qwen3[-_]embedding", _QWEN3),
    ("xlm-roberta", "e5-large-instruct", Convention(template=_E5_MISTRAL.template)),
)
# A copy under another name is known by its architecture and the form of its prompts.
_BY_ARCHITECTURE = {"mistral": _E5_MISTRAL, "qwen3": _QWEN3}


def own_prefix(encoder_name: str) -> str:
    """The prefix of an encoder that takes no instructions."""
    return "query: " if _E5.search(encoder_name) else ""


def convention_of(folder: Path, name: str) -> Convention:
    """The convention of the encoder in a folder, from its name or else from its files."""
    config = settings_in(folder / "config.json")
    architecture = config.get("model_type", "")
    # Of a path, only the encoder's own folder names it. In the hub's cache, that is above `snapshots`.
    own_name = Path(re.split(r"[/\\]snapshots[/\\]", name)[0]).name
    names = f"{own_name} {config.get('_name_or_path', '')} {config.get('auto_map', '')}"
    for kind, pattern, convention in _FAMILIES:
        if kind == architecture and re.search(pattern, names, re.IGNORECASE):
            return convention
    saved = settings_in(folder / "config_sentence_transformers.json")
    prompts = {key.lower(): text for key, text in (saved.get("prompts") or {}).items() if text}
    if instructed := next(filter(None, map(_INSTRUCTED.fullmatch, prompts.values())), None):
        template = "Instruct: {}" + instructed[1]
        known = _BY_ARCHITECTURE.get(architecture)
        if known and known.template == template and "auto_map" not in config:
            return replace(known, pooling=None)
        return Convention(template=template)
    return Convention(prefix=_own_prompt(prompts, saved.get("default_prompt_name")) or own_prefix(names))


def settings_in(path: Path) -> Any:
    """One of an encoder's JSON files, most of which are optional."""
    return json.loads(path.read_bytes()) if path.exists() else {}


def _own_prompt(prompts: dict[str, str], default: str | None) -> str:
    choices = [*_SYMMETRIC_PROMPTS, (default or "").lower()]
    # A query prompt alone is for search. Beside one for documents, it shows that every text needs a prompt.
    if prompts.keys() & {"document", "passage"}:
        choices.append("query")
    return next((prompts[choice] for choice in choices if choice in prompts), "")
