"""What a well-behaved LLM would write for each kind of synthesis, in nonsense words."""

import json
from random import Random

SHAPES = {
    "family": (["base", "decoy", "flipped", "reordered"], 2),
    "morals": (["base", "decoy"], 3),
    "variants": (["base"], 3),
}


def draft(call, kind="family"):
    random = Random(json.dumps(call.data))
    roles, count = SHAPES[kind]

    def telling(role):
        return " ".join([role, *(f"w{random.randrange(1000, 9999)}" for _ in range(20))])

    aspects = {"lesson": "", "theme": telling("theme"), "action": "a", "outcome": "o"}
    return {"plots": [aspects | {"role": role, "tellings": [telling(role) for _ in range(count)]} for role in roles]}


def rankings(call):
    """Each story's closest are the four that follow it, round the group."""
    size = len(call.data["stories"])
    rows = [{"story": row + 1, "closest": [(row + step) % size + 1 for step in range(1, 5)]} for row in range(size)]
    return {"rankings": rows[::-1]}
