"""Model files. docs/model-files.md describes the format."""

FORMAT_VERSION = 2
