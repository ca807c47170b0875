"""Standard streams that survive a closed pipe, so that `| head` neither stops the work nor changes the exit code."""

import io
import logging
import sys
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class StandardErrorHandler(logging.Handler):
    """A log handler that looks up `sys.stderr` for each message, because a progress display replaces that stream."""

    def emit(self, record: logging.LogRecord) -> None:
        """Print the message with its control characters escaped."""
        from slaplan.core.formatting import escape_control_characters

        print(escape_control_characters(self.format(record)), file=sys.stderr)


class _PipeWriter(io.FileIO):
    def write(self, data: "ReadableBuffer", /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return memoryview(data).nbytes


def configure_standard_streams() -> None:
    """Discard output after the reader of a pipe has exited, and escape characters that the encoding lacks."""
    sys.stdout = _wrap_stream(sys.stdout, is_original=sys.stdout is sys.__stdout__)
    sys.stderr = _wrap_stream(sys.stderr, is_original=sys.stderr is sys.__stderr__)


def _wrap_stream(stream: TextIO, is_original: bool) -> TextIO:
    if not isinstance(stream, io.TextIOWrapper):
        return stream
    stream.reconfigure(errors="backslashreplace")
    if not is_original or stream.isatty():
        return stream
    buffer = io.BufferedWriter(_PipeWriter(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(buffer, stream.encoding, stream.errors, line_buffering=True)
