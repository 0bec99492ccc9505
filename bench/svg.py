"""What the benchmarks' pictures share."""


def text(x: float, y: float, words: object, colour: str = "black", anchor: str = "middle") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" fill="{colour}" text-anchor="{anchor}">{words}</text>'


def document(width: int, height: int, parts: list[str]) -> str:
    size = f'width="{width}" height="{height}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-size="12" font-family="sans-serif">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])
