"""What an API's file provides: how to write a request, and how to read a reply or a recorded request."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from pytest_jev.base.decision import text_in
from pytest_jev.base.json_values import Json, dig, json_object
from pytest_jev.base.tools import Tool
from pytest_jev.providers.apis.conversation import ChatMessage

QUESTION_ID = "route"


class Prompt(NamedTuple):
    """What the model reads in a request. A chat request's question is its system prompt."""

    state: Any
    question: str
    options: Json


class Api(ABC):
    """The keys of a request and their order decide whether a cassette is fresh, so neither may change."""

    title: str
    route: str
    is_chat = False
    headers: Mapping[str, str] = {}
    # The keys of a reply that only repeat its request, and are not stored.
    repeated_keys: tuple[str, ...] = ()
    # The keys that hold the state, the question and the options. A router's `body` cannot set them.
    own_keys: tuple[str, ...]

    @abstractmethod
    def has_shape(self, data: Json) -> bool:
        """Whether a reply is one of this API's at all, however unusable its answer."""

    @abstractmethod
    def is_request(self, body: Json) -> bool:
        """Whether a recorded request is one of this API's."""

    @abstractmethod
    def prompt_in(self, body: Json) -> Prompt:
        """What staleness compares. The request may be a user's own, or damaged."""


class ChatAnswer(NamedTuple):
    # None if the reply holds no message.
    message: ChatMessage | None
    is_refusal: bool = False
    is_cut_off: bool = False
    # Whether it ended as an answer in words does.
    has_plain_end: bool = True


class ChatApi(Api):
    """Messages come and go in the form of chat completions, whichever API carries them."""

    is_chat = True
    messages_key = "messages"
    longest_name = 64
    # What a model spends on saying nothing.
    tokens_of_silence = 1
    # Whether a tool's result can be marked as a failure.
    marks_errors = False
    # Whether `ab` may go on when cached tokens have no price of their own.
    has_optional_cache_prices = False

    @abstractmethod
    def request(self, model: str, messages: Sequence[ChatMessage], tools: Sequence[Tool]) -> Json: ...

    @abstractmethod
    def read(self, data: Json) -> ChatAnswer: ...

    def narrowing(self, names: Sequence[str], body: Mapping[str, Any]) -> Json | None:
        """The keys that allow only these tools, or None if the others must be left out of the request."""
        return None

    def keep_reasoning(self, body: Json) -> None:
        """A rewrite that asks for the model's reasoning in a form that can be sent back."""

    def to_send_back(self, message: ChatMessage) -> ChatMessage:
        """The model's own message, without what its API would refuse."""
        return message

    def keys_for_a_run(self, model: str) -> Json:
        """What the requests of a live run add, so that each can build on the one before."""
        return {}


class Choice(NamedTuple):
    """An answer to a choice question, as the service sent it and not yet checked."""

    choice: Any = None
    probabilities: Any = None
    confidence: Any = None
    is_refusal: bool = False


class DecisionsApi(Api):
    """Questions are JSON text, since a router writes each once and sends it at many steps."""

    takes_one_option = True
    most_options = 255

    @abstractmethod
    def questions(self, wording: str, options: Sequence[Tool]) -> str: ...

    @abstractmethod
    def request(self, model: str, state: Any, questions: str) -> str: ...

    @abstractmethod
    def read(self, data: Json) -> Choice: ...

    @abstractmethod
    def largest_question(self, body: Json) -> int:
        """The most options that one question of a request has."""

    @abstractmethod
    def without_zeros(self, data: Json) -> Json:
        """A copy of a reply without its probabilities of zero."""


def is_zero(value: Any) -> bool:
    return type(value) in (int, float) and value == 0


def state_in(text: Any) -> Any:
    """A state that was sent as text. One that is an object comes back as such, so its parts have names."""
    if not isinstance(text, str) or not text.startswith("{"):
        return text
    state = json_object(text)
    return text if state is None else state


def state_in_messages(messages: Any) -> Any:
    match messages:
        case [{"role": "user", "content": content}]:
            return state_in(content)
    return messages


def split_leading_system(messages: Any) -> tuple[str, Any]:
    """Part the system messages that open a recorded conversation from the rest. It may be damaged."""
    if not isinstance(messages, list):
        return "", messages
    leading = list(takewhile(lambda message: dig(message, "role") in ("system", "developer"), messages))
    return "\n\n".join(content_text(message.get("content")) for message in leading), messages[len(leading) :]


def content_text(content: Any) -> str:
    """Return the words of a text, or of a list of parts."""
    if isinstance(content, list):
        return text_in([part if isinstance(part, str) else dig(part, "text") for part in content])
    return text_in(content)
