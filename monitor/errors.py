"""The errors that driftmon raises on purpose. The type tells a loop what to do, and the CLI how to exit."""


class DriftmonError(Exception):
    """A failure whose message is meant for the user, and holds no secret and no row."""

    exit_status = 1


class InputError(DriftmonError, ValueError):
    """Bad usage, config or input. Trying again will not help."""

    exit_status = 2


class MissingExtra(InputError):
    def __init__(self, what: str, extra: str) -> None:
        super().__init__(f"{what} needs the `{extra}` extra; in driftmon's checkout, run: pip install '.[{extra}]'")


class Refused(DriftmonError):
    """A well-formed request that the present state does not allow."""


class Unavailable(DriftmonError):
    """A broker, registry, store or database is out of reach. Wait and try again."""


class Corrupt(DriftmonError):
    """Stored bytes are damaged, or in a format that this release does not read."""
