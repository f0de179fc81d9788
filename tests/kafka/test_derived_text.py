from tailrace.engine.skipped_text import topics_with_skipped_text


def test_every_server_knows_a_topic_that_a_terminated_query_gave_the_text(cluster):
    cluster.connect().run("""
        CREATE STREAM KSQL_PROCESSING_LOG (record STRING)
          WITH (kafka_topic='l', value_format='JSON');
        CREATE STREAM copy WITH (kafka_topic='@copy') AS SELECT * FROM KSQL_PROCESSING_LOG;
        TERMINATE ALL;""")
    with cluster.connect().engine.transaction() as engine:
        assert cluster.named("@copy") in topics_with_skipped_text(engine.backend)
