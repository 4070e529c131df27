"""The release's version and date."""

__version__ = "0.4.0"
RELEASE_DATE = "2027-01-07"
