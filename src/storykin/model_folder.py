"""A model on disk: `recipe.json`, and `weights.safetensors` if anything was trained or fitted."""

import json
from pathlib import Path

import numpy as np
from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from storykin.arrays import Arrays, digest
from storykin.errors import ModelError, first_fault
from storykin.files import staged
from storykin.recipe import FORMAT_VERSION, Recipe

RECIPE_FILE, WEIGHTS_FILE = "recipe.json", "weights.safetensors"


def read_model(folder: Path) -> tuple[Recipe, Arrays]:
    try:
        fields = json.loads((folder / RECIPE_FILE).read_bytes())
        if fields["format"] > FORMAT_VERSION:
            raise ModelError(
                f"The model in {folder} has format {fields['format']}, and this storykin reads up to "
                f"{FORMAT_VERSION}. Upgrade storykin."
            )
        checksum = fields.pop("weights_checksum", None)
        recipe = Recipe.model_validate(fields)
        arrays = load_file(folder / WEIGHTS_FILE) if checksum or recipe.head else {}
    except ValidationError as error:
        raise ModelError(f"{folder / RECIPE_FILE} is not valid ({first_fault(error)}).") from error
    except (ValueError, KeyError, TypeError, FileNotFoundError, SafetensorError) as error:
        raise ModelError(f"The model in {folder} is damaged ({error}). Restore it from a copy.") from error
    if arrays and digest("", arrays) != checksum:
        raise ModelError(f"{folder / WEIGHTS_FILE} is damaged, or is another model's. Restore it from a copy.")
    if recipe.head and len(recipe.head.blocks) != len(arrays.get("head.bias", ())):
        raise ModelError(f"The blocks in {folder / RECIPE_FILE} are not those that its head was trained with.")
    return recipe, arrays


def write_model(folder: Path, recipe: Recipe, arrays: Arrays) -> None:
    with staged(folder) as stage:
        stage.mkdir()
        fields = recipe.model_dump(mode="json", exclude_none=True)
        if arrays:
            fields["weights_checksum"] = digest("", arrays)
            contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
            (stage / WEIGHTS_FILE).write_bytes(save(contiguous))
        (stage / RECIPE_FILE).write_text(json.dumps(fields, indent=2) + "\n", encoding="utf-8")
