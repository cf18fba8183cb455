"""The options of every command that can ask an LLM."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from storykin.cli.options import option

if TYPE_CHECKING:
    from storykin.llm import LLM


def _option(name: str, help: str, metavar: str | None = None) -> Any:
    return option(name, help, "LLM", metavar)


LLMName = Annotated[str | None, _option("--llm", "openai:MODEL or gemini:MODEL.", "LLM")]


@dataclass(frozen=True)
class LLMOptions:
    """Each field is an argument of `LLM`, whose default stands where the field is None."""

    dry_run: Annotated[bool, _option("--dry-run", "Count calls and tokens. Send and write nothing.")] = False
    max_calls: Annotated[int | None, _option("--max-calls", "Make at most this many calls.", "N")] = None
    concurrency: Annotated[
        int | None, _option("--concurrency", "Calls at a time. By default 8, or 2 with --base-url.", "N")
    ] = None
    timeout: Annotated[float | None, _option("--timeout", "The wait for one reply. By default, 300.", "SECONDS")] = None
    temperature: Annotated[
        float | None, _option("--temperature", "The LLM's temperature. By default, none is sent.", "T")
    ] = None
    max_input_tokens: Annotated[
        int | None, _option("--max-input-tokens", "Leave out a request that is longer than this.", "N")
    ] = None
    max_output_tokens: Annotated[
        int | None, _option("--max-output-tokens", "The cap on a reply, with its reasoning.", "N")
    ] = None
    retry_failed: Annotated[bool, _option("--retry-failed", "Ask again where a stored reply held no answer.")] = False
    batch_out: Annotated[
        Path | None, _option("--batch-out", "Write the pending requests as an OpenAI Batch file.", "FILE")
    ] = None
    batch_in: Annotated[
        list[Path] | None, _option("--batch-in", "Read a batch's results. May be repeated.", "FILE")
    ] = None

    def open(self, name: str, base_url: str | None) -> "LLM":
        from storykin.llm import LLM

        return LLM(name, base_url, **{key: value for key, value in asdict(self).items() if value is not None})
