"""What happens to the rows of alerts: they are listed as episodes, and people are told of them.

`feeds` reads each alert's stream, and `built_in` makes the rows of the engine's own alerts.
`episodes` keeps what fires and what has fired, and decides what is told. `queue` holds that until
`delivery` has sent it. `tracker` ties that state together, and `service` adds the threads.
"""
