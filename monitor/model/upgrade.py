"""What models of earlier artefact formats lack. This imports nothing, so that `status` stays quick."""

ARTEFACT_FORMAT = 2
SIGNATURE = b"DRIFTMON"
HEAD = len(SIGNATURE) + 4

ADVICE = (
    "was fitted before the distribution signals and fault signatures existed, and watches without them. "
    "To gain them, run `driftmon fit FILE --promote` on healthy rows"
)


def format_of(artefact: bytes) -> int:
    """From its first HEAD bytes."""
    return int.from_bytes(artefact[len(SIGNATURE) : HEAD], "little")
