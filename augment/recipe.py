"""Which effects a run of `augment` applies, and how hard."""

from collections.abc import Iterable, Mapping

from mdata.augment.catalog import EFFECTS, GEOMETRY
from mdata.core.errors import UsageError

Range = tuple[float, float]
Severity = float | Range  # a range gives each copy its own draw
Recipe = Mapping[str, Range]

USUAL: Range = (0.2, 0.8)
_ALWAYS: Range = (1.0, 1.0)
_HALF: Range = (0.5, 0.5)

PRESETS: Mapping[str, Recipe] = {
    # Hu et al. let noise stand for dust.
    "foreign-objects": {"noise": USUAL, "brightness": USUAL, "rotate": (0.0, 1.0), "mirror": _HALF},
    # Liu et al. flip their muck piles upside down and nothing more.
    "rocks": {"flip": _ALWAYS},
    # People and machines stay on their feet.
    "underground": {
        "dust": (0.1, 0.6),
        "low-light": (0.2, 0.7),
        "glare": (0.0, 0.4),
        "lens-dirt": (0.0, 0.5),
        "rotate": (0.0, 0.04),
        "mirror": _HALF,
    },
}


def make_recipe(effects: Iterable[str] | Mapping[str, Severity | None], preset: str | None = None) -> Recipe:
    """The preset's effects and the named ones. An effect with no severity takes the preset's, or its usual range."""
    if preset is not None and preset not in PRESETS:
        raise UsageError(f"There is no preset {preset!r}. Choose from {', '.join(PRESETS)}.")
    recipe = dict(PRESETS[preset]) if preset else {}
    if isinstance(effects, str):
        effects = [effects]
    named = effects if isinstance(effects, Mapping) else dict.fromkeys(effects)
    for written, severity in named.items():
        name = written.replace("_", "-")
        if name not in (*EFFECTS, *GEOMETRY):
            raise UsageError(f"There is no effect {written!r}. Choose from {', '.join((*EFFECTS, *GEOMETRY))}.")
        if severity is None:
            severity = recipe.get(name, _ALWAYS if name in ("mirror", "flip") else USUAL)
        low, high = (severity, severity) if isinstance(severity, int | float) else severity
        if not 0 <= low <= high <= 1:
            raise UsageError(f"The severity of {name} must lie from 0 to 1, with the lower end first.")
        recipe[name] = (float(low), float(high))
    return dict(sorted(recipe.items()))
