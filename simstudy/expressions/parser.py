"""Text to tree. Python's parser reads the text, and only the forms listed here survive."""

from __future__ import annotations

import ast
import re
import warnings
from functools import lru_cache

from simstudy.errors import InputError, suggest
from simstudy.expressions.distributions import DISTRIBUTIONS
from simstudy.expressions.functions import ARITY
from simstudy.expressions.tree import Call, Chain, Constant, Draw, Index, Name, Node, Vector

MAX_LENGTH = 10_000
MAX_DEPTH = 40

_OPERATORS: dict[type, str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**", ast.Mod: "%",
    ast.FloorDiv: "//", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==",
    ast.NotEq: "!=", ast.And: "and", ast.Or: "or",
}  # fmt: skip
_MENDS: dict[type, str] = {
    ast.BitXor: 'write a power with "**", not "^"',
    ast.BitAnd: 'write "and", not "&"',
    ast.BitOr: 'write "or", not "|"',
    ast.Attribute: "a name with a dot goes in backticks, as in `body.weight`",
}
# Names in backticks, and "lambda", which statisticians use and Python reserves.
_QUOTED = re.compile(r"""`([^`]+)`|\b(lambda)\b|("[^"]*"|'[^']*')""")


@lru_cache(maxsize=4096)
def parse(text: str) -> Node:
    if len(text) > MAX_LENGTH:
        raise InputError(f"an expression may have at most {MAX_LENGTH} characters")
    names: dict[str, str] = {}

    def stand_in(match: re.Match[str]) -> str:
        if match[3]:
            return match[3]
        alias = f"__quoted{len(names)}"
        names[alias] = match[1] or match[2]
        return alias

    source = _QUOTED.sub(stand_in, text).replace("\n", " ").replace("\u2212", "-")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source.replace("\u00a0", " ").strip(), mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        cause = getattr(error, "msg", "it is too deeply nested").split(". ")[0]
        hint = " (a name with spaces goes in backticks)" if re.search(r"\w \w", text) else ""
        raise InputError(f'cannot read the expression "{text[:80]}": {cause}{hint}') from None
    return _Translator(names).translate(tree.body, 0)


class _Translator:
    def __init__(self, names: dict[str, str]) -> None:
        self.names = names

    def translate(self, node: ast.expr, depth: int) -> Node:
        if depth > MAX_DEPTH:
            raise InputError(f"an expression may be nested at most {MAX_DEPTH} deep")

        def each(*nodes: ast.expr) -> tuple[Node, ...]:
            return tuple(self.translate(child, depth + 1) for child in nodes)

        match node:
            case ast.Constant(value=str(text)):
                return Constant(text)
            case ast.Constant(value=int(number) | float(number)) if abs(number) < 1e308:
                return Constant(float(number))
            case ast.Name(id=name):
                return Name(self.names.get(name, name))
            case ast.List(elts=items) if items:
                return Vector(children=each(*items))
            case ast.Subscript(value=vector, slice=index):
                return Index(children=each(vector, index))
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return each(operand)[0]
            case ast.UnaryOp(op=ast.USub() | ast.Not() as sign, operand=operand):
                function = "not" if isinstance(sign, ast.Not) else "negative"
                return Call(function, children=each(operand))
            case ast.IfExp(test=test, body=body, orelse=otherwise):
                return Call("where", children=each(test, body, otherwise))
            case ast.BoolOp(op=operator, values=values):
                return Chain((_operator(operator),) * (len(values) - 1), children=each(*values))
            case ast.BinOp():
                operators, operands = [], []
                while isinstance(node, ast.BinOp):
                    operators.append(_operator(node.op))
                    operands.append(node.right)
                    node = node.left
                return Chain(tuple(operators[::-1]), children=each(node, *operands[::-1]))
            case ast.Compare(left=left, ops=comparisons, comparators=others):
                sides = each(left, *others)
                pairs = tuple(
                    Chain((_operator(comparison),), children=sides[i : i + 2])
                    for i, comparison in enumerate(comparisons)
                )
                if any(isinstance(part, ast.Compare) for x in others[:-1] for part in ast.walk(x)):
                    raise InputError("a comparison cannot be the middle of a chained comparison")
                return Chain(("and",) * (len(pairs) - 1), children=pairs)
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=keywords):
                children = each(*arguments, *(keyword.value for keyword in keywords))
                return _call(name, children, [str(keyword.arg) for keyword in keywords])
        raise _refusal(node)


def _call(name: str, children: tuple[Node, ...], keywords: list[str]) -> Node:
    if name in DISTRIBUTIONS:
        bound = DISTRIBUTIONS[name].bind(name, len(children) - len(keywords), keywords)
        return Draw(name, bound, children=children)
    if name not in ARITY:
        raise InputError(f'there is no function "{name}"{suggest(name, [*DISTRIBUTIONS, *ARITY])}')
    if keywords or len(children) not in ARITY[name]:
        counts = " or ".join(map(str, ARITY[name]))
        raise InputError(f"{name}() takes {counts} argument(s), without keywords")
    return Call(name, children=children)


def _operator(node: ast.AST) -> str:
    if type(node) not in _OPERATORS:
        raise _refusal(node)
    return _OPERATORS[type(node)]


def _refusal(node: ast.AST) -> InputError:
    return InputError(
        _MENDS.get(type(node), f"an expression cannot hold this {type(node).__name__}")
    )
