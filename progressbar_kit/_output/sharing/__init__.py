"""Taking turns with the job on a terminal or a file that it writes to as well."""
