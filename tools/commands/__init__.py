"""A module a subcommand. Each imports its machinery in `run`, so that `--help` is instant."""
