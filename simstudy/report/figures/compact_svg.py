"""Matplotlib's SVG in under half the bytes, so that a page of many figures can be mailed."""

from __future__ import annotations

import re

#: Users' text has its angle brackets escaped, so it never matches.
_TAG = re.compile(r"<[a-z][^<>]*>")
_STYLE = re.compile(r' style="([^"&]*)"')
_COORDINATES = re.compile(r' (?:d|x|y)="[^"]*"')
_BEYOND_TWO_DECIMALS = re.compile(r"(?<=\.\d\d)\d+")
_IDLE = re.compile(r' transform="rotate\(-?0 [^"]*"|(?<=^<g) id="[^"]*"')
_SIZE = re.compile(r'(?<==")[\d.]+(?=pt")')
_INDENT = re.compile(r">\n\s*<")


def compact_svg(svg: bytes, zoom: float = 1) -> bytes:
    """With each style written once, and coordinates to a hundredth of a point.

    A browser shows it at `zoom` times its size on paper.
    """
    classes: dict[str, str] = {}

    def as_class(style: re.Match[str]) -> str:
        name = classes.setdefault(style[1], f"s{len(classes)}")
        return f' class="{name}"'

    def shortened(coordinates: re.Match[str]) -> str:
        return _BEYOND_TWO_DECIMALS.sub("", coordinates[0]).replace(" \n", "")

    def compact_tag(tag: re.Match[str]) -> str:
        return _COORDINATES.sub(shortened, _STYLE.sub(as_class, _IDLE.sub("", tag[0])))

    text = _INDENT.sub("><", _TAG.sub(compact_tag, svg.decode()))
    text = _SIZE.sub(lambda points: f"{zoom * float(points[0]):.1f}", text, count=2)
    rules = "".join(f".{name}{{{style}}}" for style, name in classes.items())
    return text.replace("</style>", f"{rules}</style>", 1).encode()
