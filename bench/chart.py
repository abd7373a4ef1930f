"""Draws benchmarks as SVG bar charts."""

from html import escape

COLOURS = ["#12805f", "#8a97a8", "#d2a14c", "#b285c4"]
LEFT, TOP, HEIGHT, GROUP, BAR = 48, 64, 200, 116, 24


def draw_costs(title: str, bars: list[tuple[str, float, str]]) -> str:
    """Each bar has a name, a length and a caption. The first is ours."""
    width, scale = 860, 420 / max(length for _, length, _ in bars)
    parts = [text(16, 24, title, 'font-size="15" font-weight="600"')]
    for row, (name, length, caption) in enumerate(bars):
        y, colour = 44 + row * 30, COLOURS[min(row, 1)]
        parts.append(text(166, y + 16, name, 'text-anchor="end"'))
        parts.append(f'<rect x="176" y="{y}" width="{length * scale:.1f}" height="22" fill="{colour}"/>')
        parts.append(text(184 + length * scale, y + 16, caption))
    return svg(width, 52 + 30 * len(bars), parts)


def svg(width: int, height: int, parts: list[str]) -> str:
    font = 'font-family="sans-serif" font-size="13"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" {font}>'
    return "\n".join([head, f'<rect width="{width}" height="{height}" fill="#fff"/>', *parts, "</svg>\n"])


def draw(shares: dict[str, dict[str, float]]) -> str:
    width, bottom = LEFT + GROUP * len(shares) + 8, TOP + HEIGHT
    parts = [
        text(
            LEFT,
            20,
            "Pages delivered, as a share of what the account's slots allow",
            'font-size="15" font-weight="600"',
        ),
    ]
    for percent in range(0, 101, 25):
        y = bottom - HEIGHT * percent / 100
        parts += [
            f'<path d="M{LEFT} {y}H{width - 8}" stroke="#ddd"/>',
            text(LEFT - 6, y + 4, f"{percent}%", 'text-anchor="end"'),
        ]
    for at, (client, colour) in enumerate(zip(next(iter(shares.values())), COLOURS, strict=True)):
        parts += [
            f'<rect x="{LEFT + at * 140}" y="32" width="11" height="11" fill="{colour}"/>',
            text(LEFT + at * 140 + 16, 42, client),
        ]
    for group, (scenario, clients) in enumerate(shares.items()):
        left = LEFT + group * GROUP + 10
        parts.append(text(left + 2 * BAR, bottom + 20, scenario, 'text-anchor="middle"'))
        for at, (share, colour) in enumerate(zip(clients.values(), COLOURS, strict=True)):
            x, tall = left + at * BAR, HEIGHT * share
            parts.append(
                f'<rect x="{x}" y="{bottom - tall:.1f}" width="{BAR - 2}" height="{tall:.1f}" fill="{colour}"/>'
            )
            parts.append(
                text(x + BAR / 2 - 1, bottom - tall - 4, f"{share * 100:.0f}", 'text-anchor="middle" font-size="11"')
            )
    return svg(width, bottom + 32, parts)


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" fill="#222" {attributes}>{escape(words)}</text>'
