class Error(RuntimeError):
    """Its text has the cause and the remedy. `code` is the kind, such as "invalid_argument" or "no_device"."""

    def __init__(self, message: str, code: str = "invalid_argument") -> None:
        super().__init__(message)
        self.code = code
