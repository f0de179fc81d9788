locals {
  zip_path = coalesce(var.zip_path, "${path.module}/../../dist/tailrace-lambda.zip")

  defaults = {
    processor  = { name = "DataProcessor", memory_mb = 512, timeout_seconds = 60 }
    aggregator = { name = "GraphAggregator5m", memory_mb = 512, timeout_seconds = 60 }
    presigner  = { name = "SnapshotPresigner", memory_mb = 128, timeout_seconds = 10 }
    alerts     = { name = "RiskAlertDispatcher", memory_mb = 256, timeout_seconds = 30 }
  }
  functions = {
    for key, default in local.defaults : key => {
      name            = coalesce(try(var.functions[key].name, null), "${var.name_prefix}-Lambda-${default.name}")
      memory_mb       = coalesce(try(var.functions[key].memory_mb, null), default.memory_mb)
      timeout_seconds = coalesce(try(var.functions[key].timeout_seconds, null), default.timeout_seconds)
    }
  }
  asynchronous = toset(["processor", "aggregator", "alerts"])

  common_variables = {
    DYNAMODB_TABLE_NAME = aws_dynamodb_table.status.name
    S3_BUCKET_NAME      = aws_s3_bucket.data.id
    S3_OUTPUT_PREFIX    = var.output_prefix
    BUCKET_MINUTES      = var.bucket_minutes
    WRITE_LAG_SECONDS   = local.functions.processor.timeout_seconds
  }
  own_variables = {
    processor  = { for queue in aws_sqs_queue.batches : "BATCH_QUEUE_URL" => queue.url }
    aggregator = {}
    presigner  = merge(local.presigner_list_variables, { PRESIGN_SHARED_TOKEN = var.presign_token })
    alerts     = { ALERT_WEBHOOK_SECRET_ID = aws_secretsmanager_secret.webhooks.arn }
  }
}

resource "aws_cloudwatch_log_group" "function" {
  for_each          = local.functions
  name              = "/aws/lambda/${each.value.name}"
  retention_in_days = var.log_retention_days
}

resource "aws_lambda_function" "this" {
  for_each         = local.functions
  function_name    = each.value.name
  role             = aws_iam_role.function[each.key].arn
  runtime          = "python3.12"
  architectures    = [var.architecture]
  handler          = "tailrace.factory.aws.${each.key}.handler"
  filename         = local.zip_path
  source_code_hash = filebase64sha256(local.zip_path)
  memory_size      = each.value.memory_mb
  timeout          = each.value.timeout_seconds
  environment {
    variables = merge(var.settings, local.common_variables, local.list_variables, local.own_variables[each.key])
  }
  depends_on = [aws_iam_role_policy.function, aws_iam_role_policy.platform, aws_dynamodb_table_item.factory_lists]
}

resource "aws_lambda_function_event_invoke_config" "this" {
  for_each               = local.asynchronous
  function_name          = aws_lambda_function.this[each.key].function_name
  maximum_retry_attempts = 2
  destination_config {
    on_failure {
      destination = aws_sqs_queue.failures.arn
    }
  }
}
