"""Times several sides in turn, and prints the rows of the table of results."""

from collections.abc import Iterable
from statistics import median

from chart import Headline
from peers import Peer
from workloads import Variant

headlines: list[Headline] = []


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 20 else f"{value:.2g}" if value < 1 else f"{value:.1f}"


def row(
    work: str, against: str, ours: float, theirs: float, unit: str = "ms", cost: bool = False, headline: str = ""
) -> float:
    """Prints a row and returns the speed-up. With `headline`, the row also goes into the chart, under that label."""
    if headline:
        headlines.append(Headline(headline, against, theirs / ours))
    ratio = f"{ours / theirs:.2f}x the time" if cost else f"{theirs / ours:.1f}x faster"
    print(f"| {work} | {against} | {figure(ours)} {unit} | {figure(theirs)} {unit} | {ratio} |", flush=True)
    return theirs / ours


def skip(work: str, why: str) -> None:
    print(f"| {work} | skipped: {why} | | | |", flush=True)


def side_by_side(batch: Iterable[Variant], *sides: Peer) -> list[float]:
    """Returns each side's median time over the batch, leaving out the first variant, which only warms up.

    The sides take turns on each variant, so that noise affects them all alike.
    """
    times = [[side(variant) for side in sides] for variant in batch]
    return [median(column) for column in zip(*times[1:], strict=True)]
