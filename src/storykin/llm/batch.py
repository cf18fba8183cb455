"""Files in the OpenAI Batch format. A request's `custom_id` is its key in the store."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from storykin.errors import InputError
from storykin.files import staged
from storykin.llm.messages import Failure, Reply
from storykin.llm.providers.openai import read_completion
from storykin.llm.service import ServiceError
from storykin.progress import log

# OpenAI's limits for one file. What does not fit waits for the next round.
MAX_REQUESTS = 50_000
MAX_BYTES = 200_000_000


class _Response(BaseModel):
    status_code: int = 200
    body: Any


class _Result(BaseModel):
    custom_id: str
    response: _Response | None = None
    error: Any = None


def write_requests(path: Path, bodies: Mapping[str, dict[str, Any]]) -> int:
    """Write as many of the requests as one batch may hold, and return how many that was."""
    count = 0
    with staged(path) as stage, stage.open("wb") as file:
        for key, body in bodies.items():
            row = {"custom_id": key, "method": "POST", "url": "/v1/chat/completions", "body": body}
            line = json.dumps(row).encode() + b"\n"
            if count == MAX_REQUESTS or file.tell() + len(line) > MAX_BYTES:
                break
            file.write(line)
            count += 1
    return count


def read_results(path: Path) -> list[tuple[str, Reply]]:
    """The keyed replies in a results file, or an error file. A damaged line does not cost the others."""
    try:
        lines = path.read_bytes().removeprefix(b"\xef\xbb\xbf").splitlines()
    except OSError as error:
        raise InputError(f"Cannot read {path} ({error.strerror}). Give the batch's results file.") from error
    results = {number: _read_line(line) for number, line in enumerate(lines, start=1) if line.strip()}
    damaged = [number for number, result in results.items() if result is None]
    if damaged and len(damaged) == len(results):
        raise InputError(f"{path} holds no batch results. Give the file that came back, not the one sent.")
    if damaged:
        log.warning("%s: %d lines are not batch results, first line %d.", path, len(damaged), damaged[0])
    replies = [result for result in results.values() if result]
    if errors := [reply.text for _, reply in replies if reply.failure is Failure.UNAVAILABLE]:
        log.warning("%s: %d requests failed and are still pending. The first: %s", path, len(errors), errors[0])
    return replies


def _read_line(line: bytes) -> tuple[str, Reply] | None:
    try:
        result = _Result.model_validate_json(line)
        if result.response and result.response.status_code == 200:
            return result.custom_id, read_completion(result.response.body)
    except ValidationError:
        return None
    if result.response:
        error = ServiceError(result.response.status_code, json.dumps(result.response.body))
    elif result.error:
        error = ServiceError(400, json.dumps(result.error))
    else:
        return None
    return result.custom_id, Reply(error.detail[:300], error.failure)
