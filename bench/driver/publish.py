"""Shows ratios as a Markdown table and as a chart."""

import math
from html import escape
from pathlib import Path
from statistics import geometric_mean, median

from compare import figure, spread, verdict
from machine import Samples
from programs import OURS, SIDES, ratio_of
from rows import TARGETS

WIDTH, LEFT, RIGHT, TOP, PITCH, BOTTOM = 820, 330, 60, 64, 26, 34
TICKS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)
FASTER, SLOWER, INK, FAINT, GRID = "#2a7ab9", "#d9822b", "#1c1c1c", "#666666", "#e2e2e2"


def table(ratios: dict[str, float]) -> str:
    lines = ["| Row | Peer | Ratio | Must | Aim | Reached |", "|---|---|--:|--:|--:|---|"]
    lines += [
        f"| `{row.name}` | {row.against} | {figure(ratios[row.name])} | {row.must:g} "
        f"| {row.aim:g} | {verdict(row, ratios[row.name])} |"
        for row in TARGETS.values()
        if row.name in ratios
    ]
    return "\n".join(lines)


def program_table(programs: dict[str, dict[str, Samples]]) -> str:
    """Each program's microseconds, and the geometric mean of the ratios. Empty without peers."""
    lines = [
        f"| Row | Program | Ratio | {' | '.join(SIDES)} |",
        "|---|---|--:|" + "--:|" * len(SIDES),
    ]
    ratios = []
    for row, results in programs.items():
        for name, times in results.items():
            if not (ratio := ratio_of(times)):
                continue
            ratios.append(ratio)
            cells = {label: figure(median(samples)) for label, samples in times.items()}
            best = min(times.keys() - {OURS}, key=lambda label: median(times[label]))
            cells |= {OURS: spread(times[OURS]), best: f"**{spread(times[best])}**"}
            columns = " | ".join(cells.get(label, "") for label in SIDES)
            lines.append(f"| `{row}` | {name} | {figure(ratio)} | {columns} |")
    if not ratios:
        return ""
    mean = f"| | Geometric mean | **{figure(geometric_mean(ratios))}** |" + " |" * len(SIDES)
    return "\n".join([*lines, mean])


def update_page(path: Path, tables: list[str]) -> None:
    """Puts each table in place of the page's table that has the same heading."""
    blocks = path.read_text(encoding="utf-8").split("\n\n")
    headings = [block.partition("\n")[0] for block in blocks]
    for table in tables:
        heading = table.partition("\n")[0]
        if heading not in headings:
            raise SystemExit(f"{path} has no table that begins with {heading}")
        blocks[headings.index(heading)] = table
    path.write_text("\n\n".join(blocks), encoding="utf-8")


def text(x: float, y: float, words: str, colour: str = INK, more: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y}" fill="{colour}" {more}>{escape(words)}</text>'


def upright(x: float, top: float, bottom: float, colour: str, width: float = 1) -> str:
    return f'<path d="M{x:.1f} {top}V{bottom}" stroke="{colour}" stroke-width="{width}"/>'


def chart(ratios: dict[str, float]) -> str:
    """Bars start at 1, where gputask and its peer are equal."""
    rows = [row for row in TARGETS.values() if row.name in ratios]
    values = [0.5, 2.0, *(ratios[row.name] for row in rows), *(row.must for row in rows)]
    low, high = min(values) / 1.1, max(values)
    floor = TOP + PITCH * len(rows)

    def x_of(ratio: float) -> float:
        return LEFT + (WIDTH - LEFT - RIGHT) * math.log(ratio / low) / math.log(high / low)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {floor + BOTTOM}" '
        f'width="{WIDTH}" font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(16, 26, "How many times as fast as each peer gputask is", more='font-size="17"'),
        text(16, 46, "Log scale. A black mark is the least ratio that the row must reach.", FAINT),
    ]
    for tick in (tick for tick in TICKS if low <= tick <= high):
        parts.append(upright(x_of(tick), TOP, floor, FAINT if tick == 1 else GRID))
        parts.append(text(x_of(tick), floor + 18, f"{tick:g}×", FAINT, 'text-anchor="middle"'))
    for number, row in enumerate(rows):
        ratio, y = ratios[row.name], TOP + PITCH * number
        start, end = sorted((x_of(1), x_of(ratio)))
        parts += [
            text(16, y + 18, row.name),
            text(124, y + 18, row.against, FAINT, 'font-size="11"'),
            f'<rect x="{start:.1f}" y="{y + 6}" width="{max(end - start, 1):.1f}" height="15" '
            f'fill="{FASTER if ratio >= 1 else SLOWER}"/>',
            upright(x_of(row.must), y + 3, y + 24, INK, 2),
            text(max(end, x_of(row.must)) + 6, y + 18, f"{figure(ratio)}×"),
        ]
    return "\n".join([*parts, "</svg>\n"])
