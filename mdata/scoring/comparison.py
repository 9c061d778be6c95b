"""Two runs on the same images: their difference, and whether chance could explain it."""

from dataclasses import dataclass

from mdata.core.errors import MdataError
from mdata.scoring.overlaps import Kind
from mdata.scoring.precision import ap_table, means
from mdata.scoring.resampling import MIN_FAMILIES, Interval, interval, resampled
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
    kind: Kind = "mask" if all("mask" in scorer.matches for scorer in scorers) else "box"
    first_draws, second_draws = (resampled(scorer.matches[kind], scorer.samples) for scorer in scorers)
    if first_draws is None or second_draws is None or not scorers[0].matches[kind].counted.any():
        raise MdataError(f"A comparison needs objects in at least {MIN_FAMILIES} families of scored images.")
    first, second = (means(ap_table(scorer.matches[kind]))[0].tolist() for scorer in scorers)
    (low, high), ap50_interval = map(interval, (second_draws - first_draws).T)
    verdict = f"{names[1]} is better" if low > 0 else f"{names[0]} is better" if high < 0 else NO_EVIDENCE
    return Difference(
        *names,
        condition,
        kind,
        first[0],
        second[0],
        second[0] - first[0],
        (low, high),
        second[1] - first[1],
        ap50_interval,
        verdict,
    )
