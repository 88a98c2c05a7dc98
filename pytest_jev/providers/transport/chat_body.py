"""A chat request's body in pieces, so that the steps of a run share the work of writing and hashing it."""

import hashlib
from functools import cached_property


class Link:
    """A body from its start to the end of one message. The first link ends before any message."""

    __slots__ = ("__weakref__", "_hash", "before", "first", "messages", "size", "takes_mark", "text")

    def __init__(self, text: str, before: "Link | None", *, takes_mark: bool) -> None:
        self.text = text
        self.before = before
        # Whether a provider lets a cached prefix end here.
        self.takes_mark = takes_mark
        self.messages: int = before.messages + 1 if before else 0
        # The link of the first message, from the second on.
        self.first: Link | None = None
        if before and before.messages:
            self.first = before.first or before
        content = _encoded(text)
        self.size: int = len(content) + (before.size if before else 0)
        self._hash: hashlib._Hash = before._hash.copy() if before else hashlib.sha256()
        self._hash.update(content)

    def digest(self, ending: bytes = b"") -> str:
        whole = self._hash.copy()
        whole.update(ending)
        return whole.hexdigest()

    def whole_text(self) -> str:
        texts = []
        link: Link | None = self
        while link:
            texts.append(link.text)
            link = link.before
        return "".join(reversed(texts))


class ChatBody:
    """`ending` is what follows the messages. It holds `tools`, the JSON of the tools on offer."""

    def __init__(self, last: Link, ending: str, tools: str) -> None:
        self.last = last
        self._ending = ending
        self._tools = tools
        content = _encoded(ending)
        self.size = last.size + len(content)
        self.digest = last.digest(content)

    def __str__(self) -> str:
        return self.last.whole_text() + self._ending

    def abridged(self) -> str:
        """Return the body with no message but the first."""
        return (self.last.first or self.last).whole_text() + self._ending

    @cached_property
    def tools_digest(self) -> str | None:
        if not self._tools:
            return None
        return hashlib.sha256(_encoded(self._tools)).hexdigest()


def _encoded(text: str) -> bytes:
    return text.encode("utf-8", "replace")
