resource "aws_dynamodb_table" "status" {
  name                        = coalesce(var.table_name, "${var.name_prefix}-DynamoDB-FactoryStatus")
  billing_mode                = "PAY_PER_REQUEST"
  hash_key                    = "pk"
  range_key                   = "sk"
  stream_enabled              = true
  stream_view_type            = "NEW_AND_OLD_IMAGES"
  deletion_protection_enabled = var.deletion_protection

  attribute {
    name = "pk"
    type = "S"
  }
  attribute {
    name = "sk"
    type = "S"
  }
  ttl {
    enabled        = true
    attribute_name = "ttl"
  }
  point_in_time_recovery {
    enabled = true
  }
}

resource "aws_s3_bucket" "data" {
  bucket        = var.bucket_name
  force_destroy = !var.deletion_protection
}

resource "aws_s3_bucket_public_access_block" "data" {
  bucket                  = aws_s3_bucket.data.id
  block_public_acls       = true
  block_public_policy     = true
  ignore_public_acls      = true
  restrict_public_buckets = true
}

resource "aws_s3_bucket_server_side_encryption_configuration" "data" {
  bucket = aws_s3_bucket.data.id
  rule {
    apply_server_side_encryption_by_default {
      sse_algorithm = "AES256"
    }
  }
}

resource "aws_s3_bucket_lifecycle_configuration" "expiry" {
  count  = contains(keys(var.settings), "OBJECT_TTL_DAYS") ? 1 : 0
  bucket = aws_s3_bucket.data.id
  rule {
    id     = "object-ttl"
    status = "Enabled"
    filter {}
    expiration {
      days = tonumber(var.settings["OBJECT_TTL_DAYS"])
    }
  }
}

resource "aws_s3_bucket_policy" "tls_only" {
  bucket = aws_s3_bucket_public_access_block.data.bucket
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Deny"
      Principal = "*"
      Action    = "s3:*"
      Resource  = [aws_s3_bucket.data.arn, "${aws_s3_bucket.data.arn}/*"]
      Condition = { Bool = { "aws:SecureTransport" = "false" } }
    }]
  })
}

# Processed objects wait here, and return to the processor a few minutes' worth at a time.
resource "aws_sqs_queue" "batches" {
  count                      = local.batches
  name                       = "${var.name_prefix}-ProcessedObjects"
  sqs_managed_sse_enabled    = true
  message_retention_seconds  = 14 * 86400
  visibility_timeout_seconds = 6 * local.functions.processor.timeout_seconds + 300
  redrive_policy             = jsonencode({ deadLetterTargetArn = aws_sqs_queue.failures.arn, maxReceiveCount = 20 })
}

resource "aws_lambda_event_source_mapping" "batches" {
  count                              = local.batches
  event_source_arn                   = aws_sqs_queue.batches[0].arn
  function_name                      = aws_lambda_function.this["processor"].arn
  batch_size                         = 2000
  maximum_batching_window_in_seconds = 300
  scaling_config {
    maximum_concurrency = 2 # The least there is. More pollers would make smaller batches.
  }
}
