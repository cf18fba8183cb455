"""From the model, encoder and server that a user names, to a recipe and its arrays."""

from pathlib import Path

from storykin.arrays import Arrays
from storykin.encoders.hub import download, is_hub_id, weights_hash
from storykin.errors import InputError, ModelError
from storykin.model_folder import RECIPE_FILE, WEIGHTS_FILE, read_model
from storykin.presets import PRESETS, preset_folder
from storykin.recipe import EncoderSpec, Recipe


def chosen_model(name: str, encoder: str | None, base_url: str | None) -> tuple[Recipe, Arrays]:
    """A preset, a saved model or a model on the hub, with its encoder and server changed as asked."""
    folder = preset_folder(name) if name in PRESETS else Path(name).expanduser()
    is_remote = name not in PRESETS and not folder.is_dir()
    if is_remote:
        if not is_hub_id(name):
            raise ModelError(f"There is no model folder '{name}'. Check the path, or name one of {', '.join(PRESETS)}.")
        folder = download(name, None, _is_whole_download, [RECIPE_FILE, WEIGHTS_FILE])
    if not (folder / RECIPE_FILE).exists():
        raise ModelError(
            f"{name} is not a storykin model: it has no {RECIPE_FILE}. "
            f"If it is an encoder, use --model plain --encoder {name}."
        )
    recipe, arrays = read_model(folder)
    if encoder is not None and encoder != recipe.encoder.id:
        recipe = _with_encoder(recipe, arrays, encoder)
    if base_url is not None and recipe.encoder.hosted:
        recipe = recipe.but(encoder=recipe.encoder.but(base_url=base_url))
    # Only the user, and never a stranger's recipe, may choose where stories and keys go.
    if is_remote and (spec := recipe.encoder).hosted and (spec.id, spec.base_url) != (encoder, base_url):
        server = f" --base-url {spec.base_url}" if spec.base_url else ""
        raise ModelError(f"{name} sends stories to a hosted encoder. To allow that, add --encoder {spec.id}{server}.")
    return recipe, arrays


def _with_encoder(recipe: Recipe, arrays: Arrays, encoder: str) -> Recipe:
    folder = Path(encoder).expanduser()
    if recipe.encoder.sha256 and folder.is_dir() and weights_hash(folder) == recipe.encoder.sha256:
        return recipe.but(encoder=recipe.encoder.but(id=str(folder.resolve()), revision=None))
    if arrays:
        raise InputError(
            f"The model {recipe.name} was trained or fitted on {recipe.encoder.id}, so its encoder cannot be "
            f"swapped. To use {encoder} as it is, add --model plain."
        )
    spec = EncoderSpec(id=encoder)
    if encoder.partition(":")[0] == recipe.encoder.id.partition(":")[0] and spec.hosted:
        spec = recipe.encoder.but(id=encoder)
    return recipe.but(
        encoder=spec,
        # The threshold, the modules and the learning rate each suit one encoder only.
        routing=recipe.routing.but(threshold=None),
        lora=recipe.lora.but(target_modules=None, learning_rate=None),
        english_only=not spec.hosted and "multilingual" not in encoder.lower(),
    )


def _is_whole_download(folder: Path) -> bool:
    recipe = folder / RECIPE_FILE
    if not recipe.exists():
        return (folder / "config.json").exists()
    return b"weights_checksum" not in recipe.read_bytes() or (folder / WEIGHTS_FILE).exists()
