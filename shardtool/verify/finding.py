"""One thing that is wrong."""

from typing import Any, Literal

import msgspec

from ..base.errors import ShardtoolError

WARNINGS_OF_A_KIND = 10
"""More of them would bury the rest."""

Severity = Literal["error", "warning"]


class Finding(msgspec.Struct, omit_defaults=True, kw_only=True):
    severity: Severity
    cause: str
    shard: str | None = None
    """Or whichever file or folder it is about."""
    line: int | None = None
    offset: int | None = None
    key: str | None = None
    field: str | None = None
    remedy: str | None = None
    code: str | None = None
    """What like findings share."""

    @classmethod
    def error(cls, cause: str, **rest: Any) -> "Finding":
        return cls(severity="error", cause=cause, **rest)

    @classmethod
    def warning(cls, code: str, cause: str, **rest: Any) -> "Finding":
        return cls(severity="warning", cause=cause, code=code, **rest)

    @classmethod
    def of(cls, problem: ShardtoolError, severity: Severity = "error") -> "Finding":
        known = problem.as_dict()
        return msgspec.convert({"severity": severity, "shard": known.get("path"), **known}, cls)

    def __str__(self) -> str:
        problem = ShardtoolError(self.cause, remedy=self.remedy, path=self.shard, line=self.line)
        return f"{self.severity}: {problem.at(offset=self.offset, key=self.key, field=self.field)}"
