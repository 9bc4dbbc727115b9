"""The `pet` command: parse, call, print. Commands import what they need when they run, so that
`pet --help` answers at once."""
