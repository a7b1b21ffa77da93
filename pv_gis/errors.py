"""Problems that the user can mend. Each message names the file, the cause and the way out."""


class PvGisError(Exception):
    """The root of them all. The command line prints the message and exits 2."""


class OptionError(PvGisError):
    """An option has a value that it can't have, or one that contradicts another."""


class RasterError(PvGisError):
    """A raster is missing, damaged, of the wrong kind or in the wrong place."""


class LayerError(PvGisError):
    """A vector layer is missing, damaged or not what the option asks for."""


class ModelError(PvGisError):
    """A model file is missing, of another kind, or from a newer release."""


class DataError(PvGisError):
    """Photos or labels are unreadable, or too few to learn from."""


class AlignmentError(PvGisError):
    """Two layouts can't be laid over each other in exactly one way."""


class OutputError(PvGisError):
    """The result can't be written. What was there before is unchanged."""


class MissingPackageError(PvGisError):
    """The job needs an optional package that is not installed."""
