"""The records that a saved model may hold."""

RECORDS: dict[str, type] = {}


def storable[T: type](record: T) -> T:
    """Let a saved model hold this dataclass. Its name and fields become part of the file format."""
    RECORDS[record.__name__] = record
    return record
