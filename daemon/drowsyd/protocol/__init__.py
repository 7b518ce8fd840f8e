"""What the device and the depot share: tables, records, messages and the store format."""
