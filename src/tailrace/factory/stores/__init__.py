"""Where the pipeline keeps things: a table and a bucket of objects, embedded or on AWS."""
