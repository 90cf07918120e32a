"""Text to tree. Python's parser reads the text, and only the forms listed here survive."""

from __future__ import annotations

import ast
import itertools
import re
import warnings
from collections.abc import Mapping
from functools import lru_cache

import attrs

from simstudy.errors import InputError, suggest
from simstudy.expressions.distributions import DISTRIBUTIONS
from simstudy.expressions.tree import Call, Chain, Constant, Draw, Index, Name, Node, Vector
from simstudy.expressions.vocabulary import ARGUMENT_COUNTS

MAX_LENGTH = 10_000
MAX_DEPTH = 40

_LARGEST_NUMBER = 1e308
_OPERATORS: dict[type, str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**", ast.Mod: "%",
    ast.FloorDiv: "//", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==",
    ast.NotEq: "!=", ast.And: "and", ast.Or: "or",
}  # fmt: skip
_NO_FORMULA = 'there are no formulas with "~"; list the terms alone, as in terms: [A, W1, W2]'
#: What to write for the signs and the functions of R's formulas.
_R_SIGNS = {"~": _NO_FORMULA, ":": 'write an interaction as a product, as in W1 * W2, not with ":"'}
_R_FUNCTIONS = {
    "I": "an expression needs no I(); write W**2, or (W1 + W2) for a sum as one term",
    "poly": "write each power as a term, as in [W, W**2]",
    "factor": 'a categorical() draw is a category; list a table\'s column under "categorical:"',
}
_MENDS: dict[type, str] = {
    ast.BitXor: 'write a power with "**", not "^", as in W**2',
    ast.BitAnd: 'write "and", not "&"',
    ast.BitOr: 'write "or", not "|"',
    ast.Attribute: "a name with several dots goes in backticks, as in `body.mass.index`",
}
_NAME_OR_TEXT = re.compile(
    r"""
      `(?P<in_backticks>[^`]+)`
    | \b(?P<reserved>lambda)\b      # Statisticians use it, and Python reserves it.
    | (?P<text>"[^"]*"|'[^']*')     # Matched only so that nothing inside is taken for a name.
    """,
    re.VERBOSE,
)
#: What comes with a formula that is pasted from a paper or a web page.
_TYPOGRAPHY = str.maketrans({"\n": " ", "\N{MINUS SIGN}": "-", "\N{NO-BREAK SPACE}": " "})


@lru_cache(maxsize=4096)
def parse(text: str) -> Node:
    """The tree of an expression. Raises `InputError` for anything outside the language."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"an expression may have at most {MAX_LENGTH} characters")
    source, aliases = _with_python_names(text)
    try:
        with warnings.catch_warnings(action="ignore"):
            python_tree = ast.parse(source.translate(_TYPOGRAPHY).strip(), mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        cause = getattr(error, "msg", "it is too deeply nested").split(". ")[0]
        signs = [sign for sign in _R_SIGNS if sign in _NAME_OR_TEXT.sub("", text)]
        if signs:
            cause = _R_SIGNS[signs[0]]
        elif re.search(r"\w \w", text):
            cause += " (a name with spaces goes in backticks)"
        raise InputError(f'cannot read the expression "{text[:80]}": {cause}') from None
    return _Translator(aliases).translate(python_tree.body)


def summands(text: str) -> list[str]:
    """The parts of an expression that are added or subtracted outside any brackets."""
    source, aliases = _with_python_names(text)
    with warnings.catch_warnings(action="ignore"):
        node = ast.parse(source.translate(_TYPOGRAPHY).strip(), mode="eval").body
    parts = []
    # A sum starts later than the text only if a bracket comes first.
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
        if node.col_offset > 0:
            break
        parts.append(node.right)
        node = node.left
    texts = [ast.unparse(part) for part in (node, *reversed(parts))]
    return [re.sub(r"__quoted\d+", lambda alias: f"`{aliases[alias[0]]}`", text) for text in texts]


def _with_python_names(text: str) -> tuple[str, dict[str, str]]:
    """The text with an alias for each name that Python can't read, and each alias's name."""
    aliases: dict[str, str] = {}

    def replace(match: re.Match[str]) -> str:
        if match["text"]:
            return match["text"]
        alias = f"__quoted{len(aliases)}"
        aliases[alias] = match["in_backticks"] or match["reserved"]
        return alias

    return _NAME_OR_TEXT.sub(replace, text), aliases


@attrs.frozen
class _Translator:
    """Turns Python's nodes at one depth of the tree into ours."""

    aliases: Mapping[str, str]
    depth: int = 0

    def translate(self, node: ast.expr) -> Node:
        if self.depth > MAX_DEPTH:
            raise InputError(f"an expression may be nested at most {MAX_DEPTH} deep")
        match node:
            case ast.Constant(value=str(text)):
                return Constant(text)
            case ast.Constant(value=int(number) | float(number)) if abs(number) < _LARGEST_NUMBER:
                return Constant(float(number))
            case ast.Name(id=name):
                return Name(self.aliases.get(name, name))
            case ast.Attribute(value=ast.Name(id=world), attr=name) if not _is_private(name):
                return Name(f"{self.aliases.get(world, world)}.{self.aliases.get(name, name)}")
            case ast.List(elts=items) if items:
                return Vector(children=self._children(*items))
            case ast.Subscript(value=vector, slice=index):
                return Index(children=self._children(vector, index))
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return self._children(operand)[0]
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return Call("negative", children=self._children(operand))
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return Call("not", children=self._children(operand))
            case ast.UnaryOp(op=ast.Invert()):
                raise InputError(_NO_FORMULA)
            case ast.IfExp(test=condition, body=if_true, orelse=if_false):
                return Call("where", children=self._children(condition, if_true, if_false))
            case ast.BoolOp(op=operator, values=operands):
                operators = (_symbol(operator),) * (len(operands) - 1)
                return Chain(operators, children=self._children(*operands))
            case ast.BinOp():
                return self._arithmetic(node)
            case ast.Compare():
                return self._comparison(node)
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=keywords):
                children = self._children(*arguments, *(keyword.value for keyword in keywords))
                return _call(name, children, [str(keyword.arg) for keyword in keywords])
        raise _refusal(node)

    def _children(self, *nodes: ast.expr) -> tuple[Node, ...]:
        deeper = _Translator(self.aliases, self.depth + 1)
        return tuple(deeper.translate(node) for node in nodes)

    def _arithmetic(self, node: ast.expr) -> Chain:
        """Python's ((a + b) - c) as the flat chain a + b - c."""
        operators, right_operands = [], []
        while isinstance(node, ast.BinOp):
            operators.append(_symbol(node.op))
            right_operands.append(node.right)
            node = node.left
        children = self._children(node, *reversed(right_operands))
        return Chain(tuple(reversed(operators)), children=children)

    def _comparison(self, node: ast.Compare) -> Chain:
        """a < b < c as (a < b) and (b < c)."""
        sides = self._children(node.left, *node.comparators)
        comparisons = tuple(
            Chain((_symbol(operator),), children=pair)
            for operator, pair in zip(node.ops, itertools.pairwise(sides))
        )
        # A middle term is computed twice, so nesting them would double the work at each depth.
        for middle in node.comparators[:-1]:
            if any(isinstance(part, ast.Compare) for part in ast.walk(middle)):
                raise InputError("a comparison cannot be the middle of a chained comparison")
        return Chain(("and",) * (len(comparisons) - 1), children=comparisons)


def _call(name: str, arguments: tuple[Node, ...], keywords: list[str]) -> Draw | Call:
    """A draw or a function's call. The `keywords` name the last of the `arguments`."""
    if name in DISTRIBUTIONS:
        parameters = DISTRIBUTIONS[name].bind(name, len(arguments) - len(keywords), keywords)
        return Draw(name, parameters, children=arguments)
    if name in _R_FUNCTIONS:
        raise InputError(_R_FUNCTIONS[name])
    if name not in ARGUMENT_COUNTS:
        suggestion = suggest(name, [*DISTRIBUTIONS, *ARGUMENT_COUNTS])
        raise InputError(f'there is no function "{name}"{suggestion}')
    if keywords or len(arguments) not in ARGUMENT_COUNTS[name]:
        counts = " or ".join(map(str, ARGUMENT_COUNTS[name]))
        raise InputError(f"{name}() takes {counts} argument(s), without keywords")
    return Call(name, children=arguments)


def _is_private(name: str) -> bool:
    return name.startswith("_") and not name.startswith("__quoted")


def _symbol(operator: ast.AST) -> str:
    if type(operator) not in _OPERATORS:
        raise _refusal(operator)
    return _OPERATORS[type(operator)]


def _refusal(node: ast.AST) -> InputError:
    if type(node) in _MENDS:
        return InputError(_MENDS[type(node)])
    return InputError(f"an expression cannot hold this {type(node).__name__}")
