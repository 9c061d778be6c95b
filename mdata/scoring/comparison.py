"""Two runs on the same images: their difference, and whether chance could explain it."""

from dataclasses import dataclass

from mdata.core.errors import MdataError
from mdata.core.intervals import Interval
from mdata.scoring.overlaps import Kind
from mdata.scoring.precision import ap_table, means
from mdata.scoring.resampling import MIN_FAMILIES, ap_interval, family_count, resampled
from mdata.scoring.scores import Scorer

NO_EVIDENCE = "no evidence of a difference"


@dataclass(frozen=True)
class Difference:
    """`second` less `first`. The verdict goes by AP."""

    first: str
    second: str
    condition: str  # "as photographed", or a simulated one
    kind: Kind
    first_ap: float
    second_ap: float
    ap: float
    ap_interval: Interval
    ap50: float
    ap50_interval: Interval
    verdict: str


def difference(names: tuple[str, str], scorers: tuple[Scorer, Scorer], condition: str) -> Difference:
    """Both are scored on the same resamples, so what is hard for both drops out."""
    kinds = {scorer.main_kind for scorer in scorers}
    kind: Kind = "box" if "box" in kinds else "mixed" if "mixed" in kinds else "mask"
    matches = [scorer.matches["box"] if kind == "box" else scorer.main for scorer in scorers]
    first_draws, second_draws = (resampled(side, scorers[0].samples) for side in matches)
    if first_draws is None or second_draws is None or not matches[0].counted.any():
        raise MdataError(
            f"A comparison needs objects in at least {MIN_FAMILIES} families of scored images. "
            "Label more, or run `mdata kfold` and train both on all folds."
        )
    first, second = (means(ap_table(side))[0].tolist() for side in matches)
    families = family_count(scorers[0].samples)
    (low, high), ap50_interval = (ap_interval(gains, families, least=-1.0) for gains in (second_draws - first_draws).T)
    verdict = f"{names[1]} is better" if low > 0 else f"{names[0]} is better" if high < 0 else NO_EVIDENCE
    return Difference(
        first=names[0],
        second=names[1],
        condition=condition,
        kind=kind,
        first_ap=first[0],
        second_ap=second[0],
        ap=second[0] - first[0],
        ap_interval=(low, high),
        ap50=second[1] - first[1],
        ap50_interval=ap50_interval,
        verdict=verdict,
    )
