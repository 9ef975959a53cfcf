"""A bar chart of medians, as SVG."""

from xml.sax.saxutils import escape

LABELS, BARS, VALUES, ROW = 130, 430, 90, 26
CUT_AT = 8  # times the median bar; a longer one is cut, so that the others stay readable


def bar_chart(medians):
    ordered = sorted(medians.items(), key=lambda item: item[1])
    limit = ordered[len(ordered) // 2][1] * CUT_AT
    longest = max(value for _, value in ordered if value <= limit)
    width, height = LABELS + BARS + VALUES, ROW * (len(ordered) + 1) + 12
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"',
        '     font-family="sans-serif" font-size="13" fill="#222">',
        f'<rect width="{width}" height="{height}" fill="#fff"/>',
        f'<text x="{LABELS}" y="18" font-weight="bold">Median time to run /bin/true</text>',
    ]
    for row, (label, value) in enumerate(ordered, 1):
        top, length = row * ROW + 4, min(value / longest, 1) * BARS
        colour = "#1b6ac9" if label.startswith("stockade") else "#aab"
        lines += [
            f'<text x="{LABELS - 8}" y="{top + 14}" text-anchor="end">{escape(label)}</text>',
            f'<rect x="{LABELS}" y="{top}" width="{length:.1f}" height="19" fill="{colour}"/>',
            f'<text x="{LABELS + length + 6:.1f}" y="{top + 14}">{value:.2f} ms</text>',
        ]
        if value > longest:
            cut = LABELS + BARS - 30
            lines.append(f'<path d="M{cut} {top + 19}l8-19h7l-8 19z" fill="#fff"/>')
    return "\n".join([*lines, "</svg>", ""])
