"""Objects that cannot be changed once they are built."""


class Immutable:
    """Refuses assignment. A constructor sets attributes through ``object.__setattr__``."""

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable; build a new one instead.")
