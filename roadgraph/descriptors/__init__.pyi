from .table import describe as describe
