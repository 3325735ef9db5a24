"""A conversation as plain values that belong to no provider."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from typing import IO, Any, ClassVar

type Json = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Citation:
    url: str
    title: str = ""


@dataclass(frozen=True, slots=True)
class Text:
    kind: ClassVar[str] = "text"
    text: str
    citations: tuple[Citation, ...] = ()


@dataclass(frozen=True, slots=True)
class Reasoning:
    """The readable text of reasoning. The form that is replayed to the provider is in `Native`."""

    kind: ClassVar[str] = "reasoning"
    text: str


@dataclass(frozen=True, slots=True)
class Call:
    """A tool call as the model wrote it: the id may repeat, the name may be illegal, the arguments may not parse."""

    kind: ClassVar[str] = "call"
    id: str
    name: str
    arguments: str


@dataclass(frozen=True, slots=True)
class ServerCall:
    """A call that the provider executed itself, such as web search. It is displayed and has no `Result`."""

    kind: ClassVar[str] = "server_call"
    name: str
    arguments: str = ""


Part = Text | Reasoning | Call | ServerCall


@dataclass(frozen=True, slots=True)
class File:
    """A reference to a stored image, PDF or text file. Its content is read only while a request is sent."""

    id: int
    name: str
    media_type: str
    size: int
    open: Callable[[], IO[bytes]] = field(compare=False, repr=False)
    charset: str = ""  # of text; empty means UTF-8
    omission_reason: str = ""  # if set, the model gets a note that ends with this clause instead of the content

    @property
    def is_text(self) -> bool:
        return self.media_type != "application/pdf" and not self.media_type.startswith("image/")


@dataclass(frozen=True, slots=True)
class Result:
    content: str
    is_error: bool = False


@dataclass(frozen=True, slots=True)
class Native:
    """A reply in its provider's format, as ASCII JSON. It is replayed only to the model with the same `origin`."""

    origin: str
    output: str


@dataclass(frozen=True, slots=True)
class UserTurn:
    text: str
    files: tuple[File, ...] = ()
    typed: bool = True  # False if it came from an imported file, which anyone may have written


@dataclass(frozen=True, slots=True)
class ModelTurn:
    """One reply with a result for each of its calls, in order, so that the two cannot be separated."""

    parts: tuple[Part, ...]
    results: tuple[Result, ...] = ()
    native: Native | None = None

    @property
    def calls(self) -> list[Call]:
        return [part for part in self.parts if isinstance(part, Call)]


type Turn = UserTurn | ModelTurn


def join_text_parts(parts: Iterable[Part]) -> str:
    return "".join(part.text for part in parts if isinstance(part, Text))


def join_reasoning_parts(parts: Iterable[Part]) -> str:
    return "\n\n".join(part.text for part in parts if isinstance(part, Reasoning))


def dump_parts(parts: Iterable[Part]) -> list[Json]:
    return [{"kind": part.kind, **asdict(part)} for part in parts]


def load_parts(stored_parts: Iterable[Json]) -> tuple[Part, ...]:
    return tuple(map(_load_part, stored_parts))


def _load_part(stored_part: Json) -> Part:
    match stored_part["kind"]:
        case Text.kind:
            return Text(
                stored_part["text"], tuple(Citation(**citation) for citation in stored_part.get("citations", ()))
            )
        case Reasoning.kind:
            return Reasoning(stored_part["text"])
        case Call.kind:
            return Call(stored_part["id"], stored_part["name"], stored_part["arguments"])
        case ServerCall.kind:
            return ServerCall(stored_part["name"], stored_part["arguments"])
    raise ValueError(f"unknown kind of part: {stored_part['kind']!r}")
