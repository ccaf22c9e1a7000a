"""The errors that callers may want to tell apart from other bad input."""


class ImproperError(ValueError):
    """The result needs a proper distribution, and the prior or posterior is not one."""


class NotConjugateError(ValueError):
    """The posterior is in no family that `identify` knows."""
