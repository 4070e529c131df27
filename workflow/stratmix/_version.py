"""The release's version and date."""

__version__ = "0.3.0"
RELEASE_DATE = "2027-01-07"
