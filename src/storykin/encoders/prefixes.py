"""What each family of encoders expects in front of a text."""

import re

# Story similarity is symmetric, so every story gets the same prefix.
_E5 = re.compile(r"(^|[/\\-])e5-(small|base|large)(?!.*instruct)", re.IGNORECASE)


def own_prefix(encoder_name: str) -> str:
    """The prefix of an encoder that takes no instructions."""
    return "query: " if _E5.search(encoder_name) else ""
