"""The `config` of an HTTP tool."""

from typing import Any, Literal, NotRequired, Required, TypedDict

from chat.tools.config import Auth

Method = Literal["GET", "HEAD", "OPTIONS", "QUERY", "POST", "PUT", "PATCH", "DELETE"]
BodyFormat = Literal["json", "form", "multipart", "text"]
# "body" is one field of the body; "whole_body" is the body itself (an array, a text, a free-form object).
Location = Literal["path", "query", "header", "body", "whole_body"]


class Placement(TypedDict, total=False):
    """The location and serialization of one argument."""

    place: Required[Location]
    name: str  # as sent in the request, or the URL's placeholder; the argument's own name by default
    # In a query or form, tag=a&tag=b and x=1&y=2 (the default) or tag=a,b and p=x,1,y,2.
    # In a path or header, x=1,y=2 or x,1,y,2 (the default).
    explode: bool
    delimiter: str  # joins items; "," by default
    allow_reserved: bool  # in a query or form: characters such as / and : are not percent-encoded
    content_type: str  # of a multipart part; a JSON type also sends a query or form value as JSON
    default_from_path: bool  # in a body: if omitted, it takes the value of the URL's placeholder of the same name
    brackets: bool  # in a query or form: filter[x]=1&filter[tags][0]=a. The default for objects in a form.


class ServerValue(TypedDict):
    """A value that the server fills in. It overrides an argument. Set either `value` or `caller`."""

    place: Literal["path", "query", "header", "body"]
    name: str
    value: NotRequired[Any]
    caller: NotRequired[Literal["id", "name", "email"]]


class HttpConfig(TypedDict, total=False):
    """An argument with no placement fills the URL's `{placeholder}` of its name.

    Failing that, it goes in the body for POST, PUT, PATCH and QUERY (unless another is the whole body), else in the
    query.
    """

    method: Required[Method]
    url: Required[str]  # placeholders may appear in the path and in the query
    arguments: dict[str, Placement]
    filled: list[ServerValue]
    body: BodyFormat  # "json" by default; "text" needs a whole_body argument
    content_type: str  # when it is not the format's usual one, such as application/merge-patch+json
    optional_body: bool  # a call without body arguments sends no body, instead of an empty object
    auth: Auth  # bearer by default, when there is a secret
    secret: str
    select: str  # a JMESPath expression that trims a JSON response
