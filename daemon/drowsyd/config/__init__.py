"""The configuration schema and its TOML loader."""
