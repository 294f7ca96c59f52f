"""The one exception that users are meant to see."""


class HealLabelError(Exception):
    """A failure that the user can act on. The message names the cause and the remedy."""
