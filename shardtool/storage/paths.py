"""Paths and URLs as text. `os.path`'s join, split, dirname and basename suit both."""

import os
import re

from ..base.errors import DataError, UsageError

_URL = r"([A-Za-z][A-Za-z0-9+_-]*)://([^/?]*)(.*)"
# A token may stand alone before a web host, and the secrets of AWS have slashes in them.
_LOGIN = r"(?i)https?://[^/?]*@|[^/]*//([^/]*:[^/]*|(?!arn:)[^/:[]*:(?!\d+/).*)@"
_SIGNATURE = r"(?i)[?&][\w-]*(sig|token|secret|credential|password|key)[\w-]*="
_ALIASES = {"s3a": "s3", "gcs": "gs"}
# Other protocols of fsspec's render templates or unpickle what they are sent.
_PLAIN_STORES = ("s3", "gs", "az", "abfs", "abfss", "oss", "hf", "http", "https")


def is_url(path: str) -> bool:
    return "://" in path and re.match(_URL, path) is not None


def is_web(path: str) -> bool:
    return path.startswith(("http://", "https://"))


def absolute(path: str) -> str:
    """A path from the root or a URL, without `.`, `..` or a last slash."""
    if not (found := "://" in path and re.fullmatch(_URL, path, re.DOTALL)):
        return os.path.abspath(path)
    scheme, host, rest = found.groups()
    if (scheme := scheme.lower()) == "file":
        return os.path.abspath(path[len("file://") :])
    url = f"{_ALIASES.get(scheme, scheme)}://{host}"
    login = "@" in path and re.match(_LOGIN, path)
    if login or re.search(_SIGNATURE, path if is_web(url) else url):
        raise UsageError(
            "the URL holds a credential, which would end up in rows and messages",
            path=without_secrets(f"{scheme}://{path[login.end() :]}" if login else path),
            remedy="keep it in the environment or ~/.netrc, or pipe the file in from curl",
        )
    rest, mark, query = rest.partition("?") if is_web(url) else (rest, "", "")
    return url + os.path.normpath("/" + rest.lstrip("/")).rstrip("/") + mark + query


def real(path: str) -> str:
    """The one name of a file, whatever links lead to it."""
    path = absolute(path) if is_url(path) else path
    return path if is_url(path) else os.path.realpath(path)


def resolve(written: str, folder: str) -> str:
    """The absolute form of a path or URL that a file in `folder` gives."""
    if not is_url(written):
        return written if written[:1] == "/" else absolute(os.path.join(folder, written))
    url = absolute(written)
    scheme = url.partition("://")[0]
    if is_url(url) and scheme not in _PLAIN_STORES and not folder.startswith(f"{scheme}://"):
        cause = "such a URL is followed only when it is given as a source, not from a file"
        raise DataError(cause, path=url)
    return url


def without_secrets(text: str) -> str:
    """Any URLs in it lose their user, password and query."""
    return re.sub(r"(://[^\s?]*)\?\S*", r"\1", re.sub(r"://[^/\s]*@", "://", text))


def lies_in(path: str, folder: str) -> bool:
    """Or is that folder. Both must be real."""
    return os.path.join(path, "").startswith(os.path.join(folder, ""))
