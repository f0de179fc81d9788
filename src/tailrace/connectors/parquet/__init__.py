"""Parquet files by date, in a folder or on S3, as an output."""
