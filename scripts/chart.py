"""Draws the rows of `gpufs bench --json` that have a given peer as bars, in SVG.

chart.py REPORT.json PEER >CHART.svg
"""

import json
import sys
from html import escape
from pathlib import Path

LABELS, BARS, ROW, TOP = 350, 420, 22, 44
STYLE = "text{font:12px sans-serif;fill:#222} .title{font-weight:bold} line{stroke:#555;stroke-dasharray:3}"


def ratios(report: Path, peer: str) -> tuple[str, list[tuple[str, float]]]:
    saved = json.loads(report.read_text())
    rows = [
        (row["work"] + (", as a user" if row["group"] == "user" else ""), figure["ratio"])
        for row in saved["rows"]
        for figure in row["figures"]
        if figure["label"] == peer and "ratio" in figure
    ]
    if not rows:
        sys.exit(f"{report} has no figures for {peer!r}")
    return saved["hardware"]["device"], rows


def draw(title: str, rows: list[tuple[str, float]]) -> str:
    scale = BARS / max(ratio for _, ratio in rows)
    height = TOP + ROW * len(rows) + 24
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LABELS + BARS + 60}" height="{height}">',
        f'<style>{STYLE}</style><rect width="100%" height="100%" fill="#fff"/>',
        f'<text class="title" x="10" y="24">{escape(title)}</text>',
    ]
    for i, (work, ratio) in enumerate(rows):
        y, width = TOP + ROW * i, ratio * scale
        colour = "#3f8f29" if ratio >= 1 else "#c2410c"
        parts += [
            f'<text x="{LABELS - 8}" y="{y + 12}" text-anchor="end">{escape(work)}</text>',
            f'<rect x="{LABELS}" y="{y}" width="{width:.0f}" height="16" fill="{colour}"/>',
            f'<text x="{LABELS + width + 4:.0f}" y="{y + 12}">{ratio:.1f}x</text>',
        ]
    even = f"{LABELS + scale:.0f}"
    parts += [
        f'<line x1="{even}" x2="{even}" y1="{TOP - 4}" y2="{height - 22}"/>',
        f'<text x="{even}" y="{height - 8}" text-anchor="middle">equal</text></svg>',
    ]
    return "\n".join(parts)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    device, rows = ratios(Path(sys.argv[1]), sys.argv[2])
    print(draw(f"gpufs's speed over {sys.argv[2]}'s, on {device}", rows))
