"""The exception for each of the library's statuses."""


class Error(Exception):
    """Any failure that convlite reports."""


class InvalidArgumentError(Error, ValueError):
    """An argument is wrong, or an object is in the wrong state for the call."""


class InvalidModelError(Error, ValueError):
    """A model's file is damaged, or is no model."""


class UnsupportedError(Error):
    """The request is valid, but beyond convlite."""


class FileError(Error, OSError):
    """A file cannot be read or fetched."""


class DeviceError(Error):
    """A device is absent, or has failed."""


class OutOfMemoryError(Error, MemoryError):
    """The host or a device has too little memory."""


class InternalError(Error):
    """A fault in convlite, or in a callback."""


BY_STATUS: dict[int, type[Error]] = {
    1: InvalidArgumentError,
    2: InvalidModelError,
    3: UnsupportedError,
    4: FileError,
    5: DeviceError,
    6: OutOfMemoryError,
    7: InternalError,
    8: Error,  # Interrupted; whatever did that, such as KeyboardInterrupt, is normally raised in its place.
}
