"""Takes the full text of posts out of Twitter API payloads, v1.1 and v2."""

from typing import Any

Record = dict[str, Any]


def unwrap(record: Record) -> list[tuple[Record, Any]]:
    """The posts in a line of JSON, each with its full text: a v2 response holds many."""
    posts = _objects(record.get("data"))
    if "text" in record or not any("text" in post for post in posts):
        return [_with_full_text(record, {})]
    included = _objects(_child(record, "includes").get("tweets"))
    by_id = {str(tweet.get("id")): tweet for tweet in included}
    return [_with_full_text(tweet, by_id) for tweet in posts]


def _with_full_text(tweet: Record, included: dict[str, Record]) -> tuple[Record, Any]:
    # A retweet's own text is cut at 140 characters, so read the tweet that it repeats.
    original = _child(tweet, "retweeted_status") or tweet
    for reference in _objects(tweet.get("referenced_tweets")):
        if reference.get("type") == "retweeted":
            original = included.get(str(reference.get("id")), reference)
    text = (
        _child(original, "note_tweet").get("text")
        or _child(original, "extended_tweet").get("full_text")
        or original.get("full_text")
        or original.get("text")
    )
    return tweet, text or None


def _child(record: Record, key: str) -> Record:
    return record[key] if isinstance(record.get(key), dict) else {}


def _objects(value: Any) -> list[Record]:
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, dict)]
