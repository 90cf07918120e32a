"""Variables whose values are text, such as `categorical([.2, .8], values=["north", "south"])`.

Each text is replaced by its code before anything is drawn, so the rest of the law is all numbers:
`site == "south"` becomes `site == 1`.
"""

from __future__ import annotations

from collections.abc import Mapping

import attrs

from simstudy.expressions import Call, Chain, Constant, Draw, Expression, Index, Name, Node, Vector
from simstudy.interfaces import InputError, suggest

Labels = tuple[str, ...]


def code_of(label: str, labels: Labels) -> int:
    """The position of a label. One that is not among them raises `InputError`."""
    if label not in labels:
        raise InputError(f'no category is called "{label}"{suggest(label, labels)}')
    return labels.index(label)


@attrs.frozen
class TextCoder:
    """Puts codes in the place of one expression's texts.

    Attributes:
        expression: As the study wrote it.
        labels: Those of the text variables that it may read.
    """

    expression: Expression
    labels: Mapping[str, Labels]

    def own_labels(self) -> Labels:
        """The texts that the expression's value can be, in order of appearance, if any."""
        return tuple(dict.fromkeys(self._labels_of(self.expression.tree)))

    def coded(self, labels: Labels = ()) -> Expression:
        """The expression in numbers. If its value is one of `labels`, it gives that one's code."""
        expression = self.expression
        are_numbers = all(isinstance(level, int | float) for level in expression.bound.values())
        if are_numbers and not (labels or self.labels or expression.tree.holds_text):
            return expression
        return expression.with_tree(self._coded(expression.tree, labels))

    def _labels_of(self, node: Node) -> Labels:
        match node:
            case Draw() if "values" in node.keywords:
                return self._texts(node.children[node.keywords.index("values")])
            case Call(function="where"):
                _, if_true, if_false = node.children
                return self._labels_of(if_true) + self._labels_of(if_false)
        text = self._text(node)
        return self._labels_of_variable(node) if text is None else (text,)

    def _labels_of_variable(self, node: Node) -> Labels:
        if isinstance(node, Name) and node.name not in self.expression.bound:
            return self.labels.get(node.name, ())
        return ()

    def _written(self, node: Node) -> object:
        """The value of a constant or of a factor, and None for any other node."""
        if isinstance(node, Name):
            return self.expression.bound.get(node.name)
        return node.value if isinstance(node, Constant) else None

    def _text(self, node: Node) -> str | None:
        written = self._written(node)
        return written if isinstance(written, str) else None

    def _texts(self, node: Node) -> Labels:
        """The items of a list of texts, or none if it is not one."""
        items = self._written(node)
        if isinstance(node, Vector):
            items = [self._written(item) for item in node.children]
        if not isinstance(items, list | tuple):
            return ()
        texts = tuple(item for item in items if isinstance(item, str))
        if 0 < len(texts) < len(items):
            raise InputError("the values must be all text or all numbers")
        return texts

    def _coded(self, node: Node, labels: Labels) -> Node:
        """A node whose value is to be the code of one of `labels`, or with none, a number."""
        if labels:
            coded = self._as_code(node, labels)
            if coded is not None:
                return coded
            if len(labels) > 2:
                raise InputError(f'a category must be named in quotes, as in "{labels[0]}"')

        # In arithmetic, two labels stand for 0 and 1.
        its_labels = self._labels_of_variable(node)
        if isinstance(node, Name) and len(its_labels) > 2:
            raise InputError(
                f'"{node.name}" is a category, not a number; compare it, as in '
                f'{node.name} == "{its_labels[0]}"'
            )
        if isinstance(node, Draw) and self._labels_of(node):
            raise InputError("a draw whose values are text must be a variable of its own")

        compared: Labels = ()
        if isinstance(node, Chain) and node.operators in (("==",), ("!=",)):
            left, right = node.children
            compared = self._labels_of_variable(left) or self._labels_of_variable(right)
        return _with_children(node, [self._coded(child, compared) for child in node.children])

    def _as_code(self, node: Node, labels: Labels) -> Node | None:
        """The code of a node whose value is text, or None if it is not."""
        text = self._text(node)
        if text is not None:
            return Constant(float(code_of(text, labels)))
        its_labels = self._labels_of(node)
        if not its_labels:
            return None
        if isinstance(node, Call):
            condition, *branches = node.children
            coded_branches = [self._coded(branch, labels) for branch in branches]
            return _with_children(node, [self._coded(condition, ()), *coded_branches])

        codes = Vector(children=tuple(Constant(float(code_of(x, labels))) for x in its_labels))
        if isinstance(node, Draw):
            arguments = [
                codes if keyword == "values" else self._coded(child, ())
                for keyword, child in zip(node.keywords, node.children)
            ]
            return _with_children(node, arguments)
        return node if its_labels == labels else Index(children=(codes, node))


def _with_children(node: Node, children: list[Node]) -> Node:
    if tuple(children) == node.children:
        return node
    return attrs.evolve(node, children=tuple(children))
