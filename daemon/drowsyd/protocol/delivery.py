"""Gap repair: the message fields by which the depot finds the records that it has not committed.

The records of each topic form a stream, and each has a sequence number in it. The numbers rise but
are not consecutive, so a message also names the previous number that is still in the store. It
then covers the range (previous, sequence], and a row that the device has deleted leaves no gap.
"""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct

RESEND_TOPIC_SUFFIX = "resend"
SequenceNumber = Annotated[int, Meta(ge=0, le=2**53)]
Token = Annotated[str, Meta(pattern=r"^[a-z0-9-]{1,64}\Z")]
SequenceRange = tuple[SequenceNumber, SequenceNumber]  # the start is excluded, and the end included
_MAX_STREAM_COUNT = 32  # a device has four


class StreamPosition(Struct, frozen=True):
    """The field `position` of a record's message."""

    stream: Token
    previous: SequenceNumber
    sequence: SequenceNumber


class Checkpoint(Struct, frozen=True):
    """The field `checkpoint` of a health message."""

    attempt: Token  # changes at each resend, so that the device can ignore an outdated request
    # For each stream, the sequence number up to which the broker has acknowledged every record.
    sent: Annotated[dict[Token, SequenceNumber], Meta(max_length=_MAX_STREAM_COUNT)]


class ResendRequest(Struct, frozen=True):
    """The depot's response to a checkpoint that includes records which it has not committed."""

    attempt: Token
    missing: dict[Token, list[SequenceRange]]


def merge_ranges(ranges: Sequence[SequenceRange]) -> list[SequenceRange]:
    """Return the union of `ranges` as sorted, disjoint ranges."""
    merged: list[SequenceRange] = []
    for start, end in sorted(ranges):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        elif start < end:
            merged.append((start, end))
    return merged


def find_missing_ranges(received: Sequence[SequenceRange], sent: int) -> list[SequenceRange]:
    """Return the parts of (0, sent] that are not in `received`, a result of `merge_ranges`."""
    starts = [0, *(end for _, end in received)]
    ends = [*(min(start, sent) for start, _ in received), sent]
    return [(start, end) for start, end in zip(starts, ends, strict=True) if start < end]
