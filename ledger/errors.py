"""Failures that users can act on. Each names its cause and next step, and has an exit code."""

from __future__ import annotations


class LedgerError(Exception):
    exit_code = 70


class BadInput(LedgerError):
    """A file, name or option is wrong; nothing was changed."""

    exit_code = 2


class Incomplete(LedgerError):
    """The stage still lacks results."""

    exit_code = 3


class Refused(LedgerError):
    """The rules forbid this change. The refusal is a row in the chain."""

    exit_code = 4


class VerificationFailed(LedgerError):
    """Something differs from what the chain says."""

    exit_code = 5


class Stopped(LedgerError):
    """Work cannot go on: cells keep crashing, or the disk is full."""

    exit_code = 6
