"""The most that a message or a file may hold. Each is far above real use, and keeps time and memory bounded."""

MAX_MESSAGE_BYTES = 4 * 1024 * 1024  # also a line of a text file
MAX_CONTAINERS = 131_072  # arrays and objects in a JSON message
MAX_DEPTH = 32
MAX_FIELDS = 16_384  # in a message, and columns in a file; a vector is one
MAX_NAME_LENGTH = 512
MAX_EMPTY_CELLS = 5_000_000  # in one batch of messages that have almost no field in common
