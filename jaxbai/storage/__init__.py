"""Files that users keep. docs/files.md has the formats."""
