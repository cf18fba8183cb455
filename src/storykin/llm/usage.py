"""What an LLM was asked, and what came of it."""

from collections import Counter
from dataclasses import dataclass, field

from storykin.llm.messages import Failure


@dataclass(slots=True)
class Usage:
    """Totals for one `LLM`. Identical requests in one call of `ask` count once.

    `calls` were sent, and their tokens are as the service counted them. `planned` requests were not: they
    belong to a dry run or a batch, and `planned_tokens` estimates their input.
    """

    calls: int = 0
    cached: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    planned: int = 0
    planned_tokens: int = 0
    failures: Counter[Failure] = field(default_factory=Counter)

    def __str__(self) -> str:
        parts = [f"{self.calls:,} calls", f"{self.cached:,} cached"]
        if self.input_tokens or self.output_tokens:
            parts.append(f"{self.input_tokens:,} input and {self.output_tokens:,} output tokens")
        if self.planned:
            parts.append(f"{self.planned:,} calls to make, of about {self.planned_tokens:,} input tokens")
        failed = [f"{count:,} {kind}" for kind, count in self.failures.items() if kind is not Failure.PENDING]
        return ", ".join(parts) + (f"; no answer: {', '.join(failed)}" if failed else "")
