"""Draws the README's chart from the first H100 table of docs/performance.md: `python -m bench.chart`."""

import re

from .zoo import ROOT

ROW = re.compile(r"^\| (\S+) \| (\d+) \| (\w+) \|.*\| ([\d.]+) \|$", re.MULTILINE)
LEFT, TOP, LINE, UNIT = 220, 50, 21, 100


def draw(rows: list[tuple[str, str, str, str]]) -> str:
    bottom = TOP + LINE * len(rows)
    parts = [
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="10" y="22" font-weight="bold">H100: speed relative to the faster of cuDNN and torch.compile</text>',
        f'<text x="{LEFT + UNIT}" y="{TOP - 6}" text-anchor="middle">the peer</text>',
    ]
    for index, (network, batch, precision, ratio) in enumerate(rows):
        y, width = TOP + LINE * index, round(UNIT * float(ratio))
        parts += [
            f'<text x="{LEFT - 8}" y="{y + 13}" text-anchor="end">{network}, batch {batch}, {precision}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{width}" height="{LINE - 5}" fill="#4a90c4"/>',
            f'<text x="{LEFT + width + 6}" y="{y + 13}">{ratio}×</text>',
        ]
    parts.append(f'<path d="M{LEFT + UNIT} {TOP - 2}V{bottom}" stroke="black" stroke-dasharray="3"/>')
    size = f'width="{LEFT + 6 * UNIT:.0f}" height="{bottom + 8}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([head, *parts, "</svg>\n"])


if __name__ == "__main__":
    page = (ROOT / "docs" / "performance.md").read_text(encoding="utf-8")
    table = page.split("### Networks")[1].split("###")[0]
    (ROOT / "docs" / "h100.svg").write_text(draw(ROW.findall(table)), encoding="utf-8")
