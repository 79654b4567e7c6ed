# Any classification table. A config that extends this one gives the `schema`: see docs/tables.md.
task: table
