"""Chooses a folder or a bucket by its location."""

from monitor.errors import InputError
from monitor.storage.base import Objects


def open_objects(location: str) -> Objects:
    """Does no I/O, and creates nothing."""
    scheme, is_url, _ = location.partition("://")
    if not is_url:
        from monitor.storage.local import Folder

        return Folder(location)
    if scheme != "s3":
        raise InputError(f"{scheme}:// locations are not supported; give a path or s3://bucket/prefix")
    from monitor.storage.s3 import Bucket

    return Bucket(location)
