"""Reading a chat completion, or the error that came in its place."""

from dataclasses import replace
from typing import Any

from dolq_engine.api import Reply, Response, dig, plain


def unwrapped(response: Response) -> Response:
    """`response`, with any error in OpenAI's shape and under the status that it stands for."""
    body = dig(response.body, 0) or response.body  # Gemini puts an error in a list
    choice = dig(body, "choices", 0)
    error, status = dig(body, "error") or dig(choice, "error"), response.status
    if status == 200 and (error or dig(choice, "finish_reason") == "error"):
        code = dig(error, "code")  # OpenRouter's way once generation has begun
        body, status = {"error": error}, code if isinstance(code, int) and code >= 400 else 502
    if cause := dig(error, "metadata", "raw"):  # OpenRouter's own message says nothing
        body = {"error": error | {"message": f"{error.get('message', '')}: {cause}"}}
    return replace(response, status=status, body=body)


def reply(response: Response) -> Reply | None:
    """What the model wrote, or None if `response` is a failure."""
    if response.status == 400 and "output limit was reached" in response.message:
        return Reply("", "cut")  # OpenAI's and Azure's way when thinking used up the limit
    message = dig(response.body, "choices", 0, "message")
    if response.status != 200 or not isinstance(message, dict):
        return None
    finish = dig(response.body, "choices", 0, "finish_reason")
    refusal = plain(message.get("refusal"))
    if refusal or finish == "content_filter":
        return Reply(refusal or "it was filtered", "refused", *_counts(response))
    if finish != "stop":
        return Reply(_text(message.get("content")), "cut", *_counts(response))
    # LM Studio files some models' answers as reasoning. Had it been cut, that would be a draft.
    texts = (_text(message.get(key)) for key in ("content", "reasoning_content", "reasoning"))
    return Reply(next(filter(str.strip, texts), ""), "complete", *_counts(response))


def _text(content: Any) -> str:
    parts = [dig(part, "text") for part in content] if isinstance(content, list) else [content]
    return "".join(part for part in parts if isinstance(part, str))


def _counts(response: Response) -> tuple[int, int]:
    """Some servers count thinking only in the total."""
    read, written, total = (
        response.count("usage", f"{kind}_tokens") for kind in ("prompt", "completion", "total")
    )
    return read, max(written, total - read)
