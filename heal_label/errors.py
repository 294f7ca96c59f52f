"""The exceptions that users are meant to see."""


class HealLabelError(Exception):
    """A failure that the user can act on. The message names the cause and the remedy."""


class TrainingError(HealLabelError):
    """These labels and settings gave no model. The rest of the loop can go on without one."""


class DamagedDatabaseError(HealLabelError):
    def __init__(self, cause: object) -> None:
        super().__init__(
            f"The workspace's database is damaged: {cause}. Run `heal-label restore` to go back to "
            "its newest backup."
        )
