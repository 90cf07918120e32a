"""Each character as pdflatex sets it with no package and no choice of font, and its width.

Widths are in ems of Computer Modern. They are exact for figures, and otherwise rounded up.
"""

from __future__ import annotations

import string
import unicodedata
from functools import cache
from typing import NamedTuple


class Glyph(NamedTuple):
    """A character's LaTeX and its width. If pdflatex cannot set it, they are its code point's."""

    latex: str
    width: float
    is_code_point: bool = False


_WIDTHS = {
    character: width
    for characters, width in [
        (" -", 0.334),
        (".,:;!'[]il|", 0.278),
        ("fj", 0.334),
        ("()rstI", 0.395),
        ("cez", 0.445),
        (string.digits + 'ago/*$?{}\\^~`"_', 0.5),
        ("dhknquvxyJS", 0.556),
        ("bp", 0.585),  # With the space that they keep from a round letter.
        ("BCEFLPTZw", 0.723),
        ("ADGHKNOQRUVXY+=<>&@", 0.785),
        ("m%#", 0.834),
        ("MW", 1.03),
    ]
    for character in characters
}
_ESCAPES = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\`{}",
    # At the start of a row, these would be read as arguments of the \\ before it.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}


def _commands(characters: str, names: str) -> dict[str, str]:
    return {x: "\\" + name for x, name in zip(characters, names.split(), strict=True)}


_SMALL_GREEK = _commands(
    "αβγδεϵζηθϑικλμνξπϖρϱσςτυφϕχψω",
    "alpha beta gamma delta varepsilon epsilon zeta eta theta vartheta iota kappa lambda mu nu xi "
    "pi varpi rho varrho sigma varsigma tau upsilon varphi phi chi psi omega",
)
_CAPITAL_GREEK = _commands(
    "ΓΔΘΛΞΠΣΥΦΨΩ", "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
#: TeX has no command for the Greek letters that look like Latin ones.
_LIKE_LATIN = dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True))
_SIGNS = {
    **_commands("≤⩽≥⩾≠≈≃≅≡∼∝", "leq leq geq geq neq approx simeq cong equiv sim propto"),
    **_commands("×÷±∓·⋅∘∗•√∂∇∆∑∏∫", "times div pm mp cdot cdot circ ast bullet surd partial nabla "
                "Delta Sigma Pi smallint"),
    **_commands("∈∉⊂⊆∪∩∅∀∃¬∧∨⊥⫫∣‖", "in notin subset subseteq cup cap emptyset forall exists neg "
                "wedge vee perp perp mid Vert"),
    **_commands("ℓ⟨⟩↑↓†‡★", "ell langle rangle uparrow downarrow dagger ddagger star"),
    "−": "-",
    "′": "'",
    "°": r"^\circ",
}  # fmt: skip
_WIDE_SIGNS = _commands(
    "∞→←↔⇒⇔≪≫", "infty rightarrow leftarrow leftrightarrow Rightarrow Leftrightarrow ll gg"
)
_TEXT = {
    **_commands("łŁøØßıȷ§¶£¡¿", "l L o O ss i j S P pounds textexclamdown textquestiondown"),
    **_commands("‘’“”–", "textquoteleft textquoteright textquotedblleft textquotedblright "
                "textendash"),
    "‐": "-",
    "⁄": "/",
}  # fmt: skip
_WIDE_TEXT = _commands(
    "æÆœŒ—€‰©®", "ae AE oe OE textemdash texteuro textperthousand copyright textregistered"
)
#: These need the T1 encoding, which LaTeX has without a package.
_IN_T1 = _commands(
    "ðÐþÞđĐŋŊ«»„", "dh DH th TH dj DJ ng NG guillemotleft guillemotright quotedblbase"
)
_GLYPHS = {
    **{x: Glyph(_ESCAPES.get(x, x), width) for x, width in _WIDTHS.items()},
    **{x: Glyph(latin, _WIDTHS[latin]) for x, latin in _LIKE_LATIN.items()},
    **{x: Glyph(f"${command}$", 0.68) for x, command in _SMALL_GREEK.items()},
    "ϖ": Glyph(r"$\varpi$", 0.84),
    **{x: Glyph(f"${command}$", 0.84) for x, command in _CAPITAL_GREEK.items()},
    **{x: Glyph(f"${command}$", 0.84) for x, command in _SIGNS.items()},
    **{x: Glyph(f"${command}$", 1.0) for x, command in _WIDE_SIGNS.items()},
    **{x: Glyph(f"{{{command}}}", 0.78) for x, command in _TEXT.items()},
    **{x: Glyph(f"{{{command}}}", 1.2) for x, command in _WIDE_TEXT.items()},
    **{x: Glyph(rf"\UseTextSymbol{{T1}}{{{command}}}", 0.78) for x, command in _IN_T1.items()},
}

#: Each combining mark's accent in text, and in mathematics if there is one.
_ACCENTS = {
    "\N{COMBINING GRAVE ACCENT}": (r"\`", r"\grave"),
    "\N{COMBINING ACUTE ACCENT}": (r"\'", r"\acute"),
    "\N{COMBINING CIRCUMFLEX ACCENT}": (r"\^", r"\hat"),
    "\N{COMBINING TILDE}": (r"\~", r"\tilde"),
    "\N{COMBINING MACRON}": (r"\=", r"\bar"),
    "\N{COMBINING OVERLINE}": (r"\=", r"\bar"),
    "\N{COMBINING BREVE}": (r"\u", r"\breve"),
    "\N{COMBINING DOT ABOVE}": (r"\.", r"\dot"),
    "\N{COMBINING DIAERESIS}": (r"\"", r"\ddot"),
    "\N{COMBINING RING ABOVE}": (r"\r", r"\mathring"),
    "\N{COMBINING CARON}": (r"\v", r"\check"),
    "\N{COMBINING DOUBLE ACUTE ACCENT}": (r"\H", None),
    "\N{COMBINING DOT BELOW}": (r"\d", None),
    "\N{COMBINING COMMA BELOW}": (r"\textcommabelow", None),
    "\N{COMBINING CEDILLA}": (r"\c", None),
    "\N{COMBINING OGONEK}": (r"\UseTextAccent{T1}{\k}", None),
}
_ACCENT_WIDTH, _SCRIPT_SPACE = 0.5, 0.06
_SCRIPTS = {"<super>": r"\textsuperscript", "<sub>": r"\textsubscript"}


@cache
def glyph(character: str) -> Glyph:
    """How to set one character, with any combining marks that follow it, as in `β̂`."""
    return _GLYPHS.get(character) or _accented(character) or _variant(character) or _code(character)


def _accented(character: str) -> Glyph | None:
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if not marks or not letter.isalpha() or letter not in _GLYPHS:
        return None
    if not all(mark in _ACCENTS for mark in marks):
        return None
    latex, width, _ = _GLYPHS[letter]
    for mark in marks:
        in_text, in_mathematics = _ACCENTS[mark]
        if latex in string.ascii_letters:
            latex = f"{in_text}{{{latex}}}"
        elif in_mathematics:  # An accent of text can go on a plain letter only.
            base = latex.strip("$") if latex.startswith("$") else rf"\mbox{{{latex}}}"
            latex = f"${in_mathematics}{{{base}}}$"
        else:
            return None
    return Glyph(latex, max(width, _ACCENT_WIDTH))


def _variant(character: str) -> Glyph | None:
    """One that Unicode spells with plainer characters: `²`, `₁`, `…`, `½`, or the micro sign."""
    plain = unicodedata.normalize("NFKC", character)
    if plain == character or not all(x in _GLYPHS for x in plain):
        return None
    latex = "".join(_GLYPHS[x].latex for x in plain)
    width = sum(_GLYPHS[x].width for x in plain)
    kind = unicodedata.decomposition(character[0]).partition(" ")[0]
    if kind in _SCRIPTS:
        return Glyph(f"{_SCRIPTS[kind]}{{{latex}}}", width + _SCRIPT_SPACE)
    return Glyph(latex, width)


def _code(character: str) -> Glyph:
    """`[U+4E2D]`, which at least keeps different labels apart."""
    text = "".join(f"[U+{ord(x):04X}]" for x in character)
    latex = "".join(_GLYPHS[x].latex for x in text)
    return Glyph(latex, sum(_WIDTHS[x] for x in text), is_code_point=True)
