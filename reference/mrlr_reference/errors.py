"""Every error that the reference raises on purpose."""


class ReferenceFailure(Exception):
    """The base of them all."""


class InputError(ReferenceFailure, ValueError):
    """An argument is malformed."""


class TooLargeError(InputError):
    """The problem is past the size that a conic solver finishes in reasonable time."""


class NoMinimiserError(ReferenceFailure, ValueError):
    """The objective falls forever along some direction, so no coefficients attain its infimum."""


class NotCertifiedError(ReferenceFailure, RuntimeError):
    """No attempt gave an answer that the certificate accepts."""
