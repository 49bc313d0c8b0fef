"""XML as a stream of elements that know their lines. A document type is refused, so no entity is ever expanded."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from xml.parsers import expat

from wayfix.errors import InputError, reading, way_out
from wayfix.io.pomdp.words import numbers_of
from wayfix.typedefs import Array, FilePath

MAX_DEPTH = 200
CHUNK = 1 << 16
Grammar = Mapping[str, tuple[str, ...]]
"""The children that each element may have. The key "" is for the root, and an element with no key holds text."""


class ElementError(InputError):
    """A fault at an element. The reader adds the file's name."""


@dataclass(slots=True, eq=False)
class Element:
    tag: str
    attributes: dict[str, str]
    line: int
    children: list["Element"]
    text: str = ""

    def error(self, message: str) -> ElementError:
        return ElementError(f"line {self.line}, <{self.tag}>: {message}")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Put this element's name and line on an error that has none."""
        try:
            yield
        except ElementError:
            raise
        except InputError as fault:
            raise self.error(str(fault)) from None

    def within_limit(self, what: str, amount: float, limit: int) -> None:
        if amount > limit:
            shown = f"{amount:,.0f}" if amount < 1e18 else "more than 10^18"
            raise self.error(f"{what}: {shown} is past the limit of {limit:,}")

    def attribute(self, name: str) -> str:
        if not (value := self.attributes.get(name, "").strip()):
            raise self.error(f"the attribute {name} is missing")
        return value

    def child(self, *tags: str) -> "Element":
        """The one child that has one of these tags."""
        found = [child for child in self.children if child.tag in tags]
        if len(found) != 1:
            wanted = " or ".join(f"<{tag}>" for tag in tags)
            raise (
                found[1].error(f"<{self.tag}> takes only one {wanted}") if found else self.error(f"{wanted} is missing")
            )
        return found[0]

    def numbers(self, count: int, largest: float) -> Array:
        """The text as `count` numbers within ±`largest`."""
        return numbers_of(self.text.split(), count, largest, lambda _, cause: self.error(cause))


def is_xml(path: FilePath) -> bool:
    """By its first character, whatever its name."""
    with reading(path), Path(path).open("rb") as file:
        return file.read(CHUNK).lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"<")


def elements(path: FilePath, grammar: Grammar, streamed: tuple[str, ...]) -> Iterator[tuple[Element, list[Element]]]:
    """Each element with a `streamed` tag once it is whole, and last the root; each with its ancestors.

    They are not kept among their parents' children, so a large file is never held whole.
    """
    parser, document = expat.ParserCreate(), Element("", {}, 1, [])
    stack = [document]
    pieces: list[str] = []
    ready: list[tuple[Element, list[Element]]] = []

    def start(tag: str, attributes: dict[str, str]) -> None:
        element, parent = Element(tag[:40], attributes, skipped + parser.CurrentLineNumber, []), stack[-1]
        if tag not in (allowed := grammar.get(parent.tag, ())):
            place = f"inside <{parent.tag}>" if parent.tag else "as the root"
            raise element.error(
                f"this cannot stand {place}; {way_out(tag[:40], allowed) if allowed else 'it holds text'}"
            )
        element.within_limit("levels of nesting", len(stack), MAX_DEPTH)
        stack.append(element)

    def end(tag: str) -> None:
        element = stack.pop()
        if pieces:
            element.text = "".join(pieces)
            pieces.clear()
        if tag in streamed or len(stack) == 1:
            ready.append((element, stack[1:]))
        else:
            stack[-1].children.append(element)

    def text(piece: str) -> None:
        if stack[-1].tag not in grammar:
            pieces.append(piece)
        elif not piece.isspace():
            raise stack[-1].error(f"this holds elements, not text such as {piece.split()[0]!r:.40}")

    def doctype(*_: object) -> None:
        raise Element("!DOCTYPE", {}, skipped + parser.CurrentLineNumber, []).error(
            "entities and DTDs are not read; remove this"
        )

    parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = start, end, text
    parser.StartDoctypeDeclHandler, parser.buffer_text = doctype, True
    with reading(path), Path(path).open("rb") as file:
        # Generated files often have a blank line before the declaration, which SARSOP allows and XML does not.
        head = file.read(CHUNK)
        skipped = head[: file.seek(len(head) - len(head.lstrip()))].count(b"\n")
        chunk, size = b"<", CHUNK
        while chunk:
            try:
                before = parser.CurrentByteIndex
                parser.Parse(chunk := file.read(size), not chunk)
                # Expat scans an unfinished tag or comment anew with each chunk.
                size = 2 * size if parser.CurrentByteIndex == before else CHUNK
            except expat.ExpatError as fault:
                place = f", <{stack[-1].tag}>" if stack[-1].tag else ""
                cause = expat.ErrorString(fault.code) if chunk else "the file ends too soon"
                raise ElementError(f"line {skipped + fault.lineno}{place}: not valid XML: {cause}") from None
            except ElementError:
                raise
            except (LookupError, ValueError):
                raise ElementError("line 1: this encoding is not read; save the file as UTF-8") from None
            yield from ready
            ready.clear()
