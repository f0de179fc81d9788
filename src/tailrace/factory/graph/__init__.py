"""The graph: observations rolled up into buckets by `rollup.sql`."""
