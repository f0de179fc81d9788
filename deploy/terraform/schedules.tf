locals {
  schedules = {
    processor = {
      name       = "PipelineStatusRefresh"
      enabled    = var.refresh_enabled
      expression = "rate(1 minute)"
      input      = jsonencode({ action = "refresh_pipeline_status" })
    }
    aggregator = {
      name    = "GraphAggregator"
      enabled = var.aggregator_enabled
      # rate() would count from its creation, and jsonencode would escape the placeholder.
      expression = "cron(${var.bucket_minutes == 60 ? "0" : "0/${var.bucket_minutes}"} * * * ? *)"
      input      = "{\"bucket_minutes\":${var.bucket_minutes},\"scheduled_time\":\"<aws.scheduler.scheduled-time>\"}"
    }
  }
}

resource "aws_scheduler_schedule" "this" {
  for_each            = local.schedules
  name                = "${var.name_prefix}-Schedule-${each.value.name}"
  state               = each.value.enabled ? "ENABLED" : "DISABLED"
  schedule_expression = each.value.expression
  flexible_time_window {
    mode = "OFF"
  }
  target {
    arn      = aws_lambda_function.this[each.key].arn
    role_arn = aws_iam_role.scheduler.arn
    input    = each.value.input
    dead_letter_config {
      arn = aws_sqs_queue.failures.arn
    }
  }
}

resource "aws_iam_role" "scheduler" {
  name               = "${var.name_prefix}-Scheduler"
  assume_role_policy = local.trust.scheduler
}

resource "aws_iam_role_policy" "scheduler" {
  name = "schedules"
  role = aws_iam_role.scheduler.id
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [
      { Effect = "Allow", Action = "lambda:InvokeFunction", Resource = [for key in keys(local.schedules) : aws_lambda_function.this[key].arn] },
      { Effect = "Allow", Action = "sqs:SendMessage", Resource = aws_sqs_queue.failures.arn },
    ]
  })
}
