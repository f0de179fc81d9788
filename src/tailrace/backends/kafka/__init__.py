"""The backend on a Kafka cluster: topics hold the catalog, the records and the state.

The design and its words are those of Kafka Streams. To follow a query, read in this order:

    catalog.py         A statement becomes a command, which every server reads.
    stages.py          The query is cut into stages, with a repartition topic between two stages.
    tasks.py           A task is one stage on one partition, with its own state.
    workers.py         A thread runs this server's tasks, and commits them in Kafka transactions.
    input_channels.py  A task puts the rows from the stage before back in time order.
    heartbeats.py      Time moves on although some partitions are idle.
"""
