"""The error for anything wrong with what a user handed in."""


class InputError(ValueError):
    """A file, array or option cannot be used. The message is one line and names the cause."""


def first_line(error: BaseException) -> str:
    """A library's error, cut to fit in ours."""
    text = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
    return text.splitlines()[0][:200]
