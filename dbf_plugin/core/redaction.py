"""Removes credentials from text before it is shown or stored."""

import re

# A quote or a space ends a URL; the punctuation of the surrounding sentence is not part of it.
_URL_TAIL = r"[^\s\"<>]*[^\s\"'<>.,;:)\]]"
# pathlib collapses a URL's slashes, and reverses them on Windows. One letter is a drive.
_SCHEME = r"\b[a-z][a-z0-9+]{1,15}:[/\\]{1,2}"
_SECRET_PATTERNS = tuple(
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"((?:{_SCHEME}|[/\\]vsi)[^\s?\"<>]{{0,2000}})\?{_URL_TAIL}",
        # GDAL also quotes the bare file name with its query, and QGIS names layers so.
        rf"(\w)\?(?=[\w.%-]+=){_URL_TAIL}",
        # user:password@, where the password may hold an unescaped slash, unless it is a port.
        rf"({_SCHEME})(?:[^\s/\\\"<>:]+:(?!\d+[/\\])[^\s\"<>]*|[^\s/\\\"<>]+)@",
        # Connection strings, and QGIS's |credential: options.
        r"(\b(?:password|pwd|credential:\w+)=)(?:'[^']*'|[^\s|\"'<>]+)",
    )
)


def redact_secrets(text: str) -> str:
    """Remove the user information and the query of every URL in `text`, and any password."""
    for pattern in _SECRET_PATTERNS:
        text = pattern.sub(r"\1", text)
    return text
