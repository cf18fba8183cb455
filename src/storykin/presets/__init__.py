"""The shipped models. Each is a model folder beside this file."""

from pathlib import Path

DEFAULT_PRESET = "small"
PRESETS = ("small", "large", "plain", "ubse", "ynu-a", "ynu-b")


def preset_folder(name: str) -> Path:
    return Path(__file__).parent / name
