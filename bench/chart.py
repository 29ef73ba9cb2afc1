"""Draws the README's chart of the headline speed-ups."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

WIDTH, LABELS, LINE, TOP = 860, 400, 30, 34
BAR, INK, FAINT = "#d9591e", "#24292f", "#6e7781"


@dataclass(frozen=True)
class Headline:
    work: str
    against: str
    ratio: float


def text(x: float, y: float, words: str, fill: str, size: int, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y}" fill="{fill}" font-size="{size}" text-anchor="{anchor}">{escape(words)}</text>'


def draw(headlines: Sequence[Headline], caption: str) -> str:
    """Returns the chart as SVG. The ratios span three powers of ten, so bars start at 1x on a logarithmic scale."""
    top = max(1.0, *(math.log10(headline.ratio) for headline in headlines))
    bottom = TOP + LINE * len(headlines)

    def place(ratio: float) -> float:
        return LABELS + math.log10(ratio) / top * (WIDTH - LABELS - 70)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 28}" font-family="sans-serif">',
        '<rect width="100%" height="100%" rx="6" fill="#fff"/>',
        text(12, 22, f"Times faster than the peer. {caption}", INK, 13),
    ]
    for ratio in (10**power for power in range(int(top) + 1)):
        parts.append(f'<path d="M{place(ratio):.0f} {TOP}V{bottom}" stroke="#d0d7de"/>')
        parts.append(text(place(ratio), bottom + 16, f"{ratio:,}x", FAINT, 11, "middle"))
    for index, headline in enumerate(headlines):
        y, (left, right) = TOP + LINE * index, sorted([place(1), place(headline.ratio)])
        parts += [
            text(LABELS - 12, y + 13, headline.work, INK, 13, "end"),
            text(LABELS - 12, y + 25, f"against {headline.against.replace('`', '')}", FAINT, 10, "end"),
            f'<rect x="{left:.0f}" y="{y + 6}" width="{right - left:.0f}" height="18" fill="{BAR}"/>',
            text(right + 6, y + 20, f"{headline.ratio:.{(headline.ratio < 2) + (headline.ratio < 100)}f}x", INK, 13),
        ]
    return "\n".join([*parts, "</svg>\n"])
