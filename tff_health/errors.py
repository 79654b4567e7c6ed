"""The one kind of error that is the user's to fix."""


class UserError(Exception):
    """A mistake in a file, a config or a command. Shown as one message, with exit status 2."""
