# Whatever a rule, a schedule or a function has given up on.
resource "aws_sqs_queue" "failures" {
  name                      = "${var.name_prefix}-Failures"
  sqs_managed_sse_enabled   = true
  message_retention_seconds = 14 * 86400
}

resource "aws_cloudwatch_log_metric_filter" "webhook" {
  name           = "webhook-failures"
  log_group_name = aws_cloudwatch_log_group.function["alerts"].name
  pattern        = "\"It will be retried\""
  metric_transformation {
    namespace = var.name_prefix
    name      = "WebhookFailures"
    value     = "1"
  }
}

locals {
  # Each goes off when its metric is above zero.
  alarms = merge(
    {
      for key, function in local.functions : "${key}-errors" => {
        description = "${function.name} raised an error or timed out. Its log group has the cause."
        namespace   = "AWS/Lambda", metric = "Errors", dimensions = { FunctionName = function.name }
      }
    },
    {
      failures = {
        description = "An event was given up on, and waits in the failure queue."
        namespace   = "AWS/SQS", metric = "ApproximateNumberOfMessagesVisible", dimensions = { QueueName = aws_sqs_queue.failures.name }
      }
      processor-throttles = {
        description = "The account has too little Lambda concurrency, so messages are delayed."
        namespace   = "AWS/Lambda", metric = "Throttles", dimensions = { FunctionName = local.functions.processor.name }
      }
      webhook = {
        description = "An alert could not be delivered to its webhook."
        namespace   = var.name_prefix, metric = "WebhookFailures", dimensions = {}
      }
    },
  )
}

resource "aws_cloudwatch_metric_alarm" "trouble" {
  for_each            = local.alarms
  alarm_name          = "${var.name_prefix}-${each.key}"
  alarm_description   = each.value.description
  namespace           = each.value.namespace
  metric_name         = each.value.metric
  dimensions          = each.value.dimensions
  statistic           = "Sum"
  period              = 300
  evaluation_periods  = 1
  comparison_operator = "GreaterThanThreshold"
  threshold           = 0
  treat_missing_data  = "notBreaching"
  alarm_actions       = var.alarm_actions
}

resource "aws_cloudwatch_metric_alarm" "silence" {
  for_each            = { for key, schedule in local.schedules : key => schedule if schedule.enabled }
  alarm_name          = "${var.name_prefix}-${each.key}-silent"
  alarm_description   = "${local.functions[each.key].name} has not run, though it has a schedule."
  namespace           = "AWS/Lambda"
  metric_name         = "Invocations"
  dimensions          = { FunctionName = local.functions[each.key].name }
  statistic           = "Sum"
  period              = each.key == "aggregator" ? 60 * var.bucket_minutes : 60
  evaluation_periods  = 3
  comparison_operator = "LessThanThreshold"
  threshold           = 1
  treat_missing_data  = "breaching"
  alarm_actions       = var.alarm_actions
}
