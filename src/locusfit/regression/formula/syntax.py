"""Formula text to a tree, and back. The text is never handed to an interpreter."""

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass

import numpy as np

from locusfit.errors import InputError

MAX_NESTING = 30

# Loosest first, as in R. "sign" and "!" are prefixes.
_LEVELS = (
    ("|", "||"), ("&",), ("!",), ("==", "!=", "<=", ">=", "<", ">"), ("+", "-"), ("*", "/"),
    ("%in%", "%%", "%/%"), (":",), ("sign",), ("^",),
)  # fmt: skip
_LEVEL_OF = {operator: level for level, group in enumerate(_LEVELS) for operator in group}
_UNSPACED = {"/", "^", ":", "%%", "%/%"}
_WORD = re.compile(r"[\w.]+")
_HYPHENATED = re.compile(r"[\w.]+(?:-[\w.]+){0,20}")
_NUMBER = re.compile(r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?![\w.])")
_QUOTED = re.compile(r"""([`"'])((?:\\.|(?!\1)[^\\])*)\1""", re.DOTALL)
_OPERATOR = re.compile(r"%in%|%%|%/%|\*\*|\|\||[=!<>]=|[-+*/^:()~,=<>&|!]")
_LOGICAL = {"TRUE": "TRUE", "FALSE": "FALSE", "True": "TRUE", "False": "FALSE"}


@dataclass(frozen=True)
class Node:
    """A name, number, text, logical, dot, call, keyword, group, prefix or chain.

    A chain such as `a + b - c` is flat, so that a long formula is not a deep one.
    """

    kind: str
    value: str = ""
    children: tuple["Node", ...] = ()
    operators: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        """As R prints it, but without backticks."""
        return self._write(quoted=False)

    @property
    def source(self) -> str:
        """Text that parses back to this node whatever the table's columns are."""
        return self._write(quoted=True)

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def columns(self) -> list[str]:
        return list(dict.fromkeys(node.value for node in self.walk() if node.kind == "name"))

    def _write(self, quoted: bool) -> str:
        parts = [child._write(quoted) for child in self.children]
        match self.kind:
            case "name" if quoted and not _is_plain(self.value):
                return _quote(self.value, "`")
            case "text":
                return _quote(self.value, '"')
            case "call" | "group":
                return f"{self.value}({', '.join(parts)})"
            case "keyword":
                return f"{self.value} = {parts[0]}"
            case "chain":
                signs = (sign if sign in _UNSPACED else f" {sign} " for sign in self.operators)
                return parts[0] + "".join(map(str.__add__, signs, parts[1:]))
        return self.value + "".join(parts)


def number_label(value: float) -> str:
    """The shortest exact spelling, in scientific notation only where that is shorter, as in R."""
    fixed = np.format_float_positional(value + 0.0, trim="-")
    scientific = np.format_float_scientific(value, trim="-")
    return fixed if len(fixed) <= len(scientific) else scientific


def parse_formula(text: str, columns: Container[str] = ()) -> tuple[Node | None, Node]:
    """The two sides of `response ~ terms`. A hyphenated word in `columns` is one name."""
    parser = _Parser(text, columns)
    if ("operator", "~") not in (token[:2] for token in parser.tokens):
        raise InputError(f"The formula {text[:80]!r} has no '~'. Write it like 'y ~ x + z'.")
    response = None if parser.at("~") else parser.expression()
    parser.expect("~")
    return response, parser.last_expression()


def parse_expression(text: str, columns: Container[str] = ()) -> Node:
    return Node("name", text) if text in columns else _Parser(text, columns).last_expression()


def _is_plain(name: str) -> bool:
    return bool(re.fullmatch(r"[^\W\d][\w.]*", name)) and name not in _LOGICAL


def _quote(text: str, mark: str) -> str:
    return mark + text.replace("\\", "\\\\").replace(mark, "\\" + mark) + mark


def _token(text: str, start: int, columns: Container[str]) -> tuple[str, str, int]:
    """The kind, value and end of the token at `start`."""
    if found := _QUOTED.match(text, start):
        return "name" if found[1] == "`" else "text", re.sub(r"\\(.)", r"\1", found[2]), found.end()
    if found := _HYPHENATED.match(text, start):
        name = found[0]
        while "-" in name:
            if name in columns and any(map(str.isalpha, name)):
                return "name", name, start + len(name)
            name = name.rpartition("-")[0]
    if found := _NUMBER.match(text, start):
        return "number", number_label(min(float(found[0]), 1e308)), found.end()
    if found := _WORD.match(text, start):
        word = found[0]
        kind = "dot" if word == "." else "logical" if word in _LOGICAL else "name"
        return kind, _LOGICAL.get(word, word), found.end()
    if found := _OPERATOR.match(text, start):
        return "operator", found[0].replace("**", "^"), found.end()
    return "unknown", text[start], len(text)


class _Parser:
    def __init__(self, text: str, columns: Container[str]) -> None:
        self.text, self.place, self.depth = text, 0, 0
        self.tokens: list[tuple[str, str, int]] = []
        start = 0
        while start < len(text):
            if text[start].isspace():
                start += 1
                continue
            kind, value, end = _token(text, start, columns)
            self.tokens.append((kind, value, start))
            start = end
        self.tokens.append(("end", "", len(text)))
        if len(self.tokens) > 1 and self.tokens[-2][0] == "unknown":
            self.place = len(self.tokens) - 2
            raise self.error("a column, a number or an operator")

    def at(self, *operators: str, ahead: int = 0) -> bool:
        kind, value, _ = self.tokens[self.place + ahead]
        return kind == "operator" and value in operators

    def take(self) -> str:
        self.place += 1
        return self.tokens[self.place - 1][1]

    def expect(self, operator: str) -> None:
        if not self.at(operator):
            raise self.error(f"'{operator}'")
        self.take()

    def error(self, wanted: str) -> InputError:
        kind, _, start = self.tokens[self.place]
        if kind == "end":
            return InputError(f"{self.text[-60:]!r} ends where {wanted} should follow.")
        return InputError(
            f"Cannot read the formula at character {start + 1}, {self.text[start : start + 30]!r}: "
            f"expected {wanted}. Put a column name with spaces or signs in `backticks`."
        )

    def last_expression(self) -> Node:
        node = self.expression()
        if self.tokens[self.place][0] != "end":
            raise self.error("an operator such as '+'")
        return node

    def expression(self, loosest: int = 0) -> Node:
        node = self.operand()
        while (level := self._level()) >= loosest:
            children, operators = [node], []
            while self._level() == level:
                operators.append(self.take())
                power = operators[-1] == "^"  # groups from the right
                children.append(self.nested(level) if power else self.expression(level + 1))
            node = Node("chain", "", tuple(children), tuple(operators))
        return node

    def nested(self, loosest: int = 0) -> Node:
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise InputError(f"The formula is nested more than {MAX_NESTING} deep. Simplify it.")
        node = self.expression(loosest)
        self.depth -= 1
        return node

    def operand(self) -> Node:
        kind = self.tokens[self.place][0]
        if self.at("-", "+", "!"):
            sign = self.take()
            return Node("prefix", sign, (self.nested(_LEVEL_OF["!" if sign == "!" else "sign"]),))
        if self.at("("):
            self.take()
            inside = self.nested()
            self.expect(")")
            return Node("group", "", (inside,))
        if kind in ("operator", "end"):
            raise self.error("a column or a number")
        value = self.take()
        return self.call(value) if kind == "name" and self.at("(") else Node(kind, value)

    def call(self, function: str) -> Node:
        arguments: list[Node] = []
        while not arguments or self.at(","):
            self.take()
            if self.tokens[self.place][0] == "name" and self.at("=", ahead=1):
                keyword = self.take()
                self.take()
                arguments.append(Node("keyword", keyword, (self._argument(keyword),)))
            else:
                arguments.append(self.nested())
        self.expect(")")
        return Node("call", function, tuple(arguments))

    def _argument(self, keyword: str) -> Node:
        node = self.nested()
        if keyword in ("raw", "center", "scale") and node.source in ("T", "F"):
            return Node("logical", "TRUE" if node.value == "T" else "FALSE")
        return node

    def _level(self) -> int:
        kind, value, _ = self.tokens[self.place]
        return _LEVEL_OF.get(value, -1) if kind == "operator" and value != "!" else -1
