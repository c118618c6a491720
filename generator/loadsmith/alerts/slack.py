"""Posts a message to Slack, within its limits, so that no text in it can ping anybody."""

import html
import logging
from http.client import HTTPException
from typing import Any

from loadsmith.alerts.incidents import Message
from loadsmith.bundle.environment import Environment, expand
from loadsmith.errors import Unavailable, missing_extra

_HEADER_CHARACTERS = 150
_FIELD_CHARACTERS = 1900
_DETAIL_CHARACTERS = 2500
_TIMEOUT_SECONDS = 10
_RATE_LIMIT_RETRIES = 3

# The client's own logging repeats requests, and a webhook's URL is its secret.
_SILENT = logging.Logger("loadsmith.slack", logging.CRITICAL)


def post(environment: Environment, route: str, message: Message) -> None:
    try:
        from slack_sdk import WebClient, WebhookClient
        from slack_sdk.errors import SlackApiError, SlackClientError
        from slack_sdk.http_retry import RateLimitErrorRetryHandler
    except ImportError:
        raise missing_extra("Slack", "slack") from None

    slack = environment.slack or {}
    kind, _, name = route.partition(" ")
    own = slack.get(kind, {}).get(name, {}) if route else {}
    content = _content(environment, message, own.get("owner"), slack.get("owner"))
    options: dict[str, Any] = {
        "timeout": _TIMEOUT_SECONDS,
        "retry_handlers": [RateLimitErrorRetryHandler(_RATE_LIMIT_RETRIES)],
        "logger": _SILENT,
    }
    webhook = own.get("webhook") or (
        None if own.get("channel") or (slack.get("channel") and slack.get("token")) else slack.get("webhook")
    )
    try:
        if webhook:
            reply = WebhookClient(expand(webhook), **options).send(**content)
            fault = "" if reply.status_code == 200 else f"{reply.status_code} {reply.body[:200]}"
        else:
            base_url = expand(slack.get("base_url", WebClient.BASE_URL)).rstrip("/") + "/"
            client = WebClient(expand(slack["token"]), base_url, **options)
            client.chat_postMessage(channel=expand(own.get("channel") or slack["channel"]), mrkdwn=False, **content)
            fault = ""
    except SlackApiError as error:
        data = getattr(error.response, "data", None)
        fault = str(data.get("error") if isinstance(data, dict) else "its reply was not JSON")
    except (SlackClientError, OSError, HTTPException, ValueError) as error:
        fault = environment.scrub(str(error))
    if fault:
        raise Unavailable(f"Slack did not take the message: {fault}")


def _content(
    environment: Environment, message: Message, routed_owner: str | None, default_owner: str | None
) -> dict[str, Any]:
    def safe(text: str, limit: int) -> str:
        """Secrets go before the text is cut, which could leave half of one."""
        text, end = environment.scrub(text), ""
        escaped = html.escape(text, quote=False)
        while len(escaped) > limit:
            text, end = text[: len(text) * (limit - 10) // len(escaped)], " [...]"
            escaped = html.escape(text, quote=False) + end
        return escaped

    def plain(text: str, limit: int) -> dict[str, Any]:
        return {"type": "plain_text", "text": safe(text, limit), "emoji": False}

    def marked(text: str) -> dict[str, Any]:
        # Verbatim text is not searched for @here, @channel or names.
        return {"type": "mrkdwn", "text": text, "verbatim": True}

    owners = [routed_owner] if routed_owner else message.owners or list(filter(None, [default_owner]))
    mentions = (environment.slack or {}).get("mentions", {})
    fields = [marked(f"*{name}*\n{safe(value, _FIELD_CHARACTERS)}") for name, value in message.facts.items()]
    if owners and message.command:
        named = (f"{safe(owner, 100)} {_mention(mentions.get(owner))}".strip() for owner in owners[:10])
        fields.append(marked(f"*Owner*\n{', '.join(named)}"))
    blocks: list[dict[str, Any]] = [{"type": "header", "text": plain(message.title, _HEADER_CHARACTERS)}]
    if fields:
        blocks.append({"type": "section", "fields": fields})
    if message.detail:
        blocks.append({"type": "section", "text": plain(message.detail, _DETAIL_CHARACTERS)})
    footer = [f"<{safe(message.link.replace('|', '%7C'), 1000)}|Open the log>"] if message.link else []
    footer += [f"`{safe(message.command, 1500)}`"] if message.command else []
    if footer:
        blocks.append({"type": "section", "text": marked("\n".join(footer))})
    return {"text": safe(message.title, _FIELD_CHARACTERS), "blocks": blocks, "unfurl_links": False}


def _mention(slack_id: str | None) -> str:
    return "" if not slack_id else f"<!subteam^{slack_id}>" if slack_id.startswith("S") else f"<@{slack_id}>"
