"""Privacy mechanisms. Nothing here knows about health."""


class PrivacyError(Exception):
    """A refusal to do something that would break the guarantee. Says why, and what to do instead."""
