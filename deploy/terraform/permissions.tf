# What each handler may do. tests/factory/aws/test_functions.py runs the handlers, and fails on a
# call that is not allowed here and on a permission that no call needs.

locals {
  # By action, the partition keys that it may touch.
  table_access = {
    processor = {
      GetItem        = concat(["FACTORY#*", "ALERT#*"], local.list_keys)
      PutItem        = ["FACTORY#*", "ALERT#*", "UNSENT_ALERTS"]
      BatchWriteItem = ["FACTORY#*", "FACTORIES", "PENDING", "ALERT_LOG", "ALERT_LOG#*"]
    }
    aggregator = {
      Query      = ["FACTORY#*", "PENDING"]
      GetItem    = concat(["FACTORY#*"], local.list_keys)
      PutItem    = ["FACTORY#*"]
      DeleteItem = ["PENDING"]
    }
    presigner = { GetItem = local.list_keys }
    alerts = {
      Query          = ["UNSENT_ALERTS"]
      GetItem        = ["ALERT#*"]
      PutItem        = ["ALERT#*", "UNSENT_ALERTS"]
      BatchWriteItem = ["ALERT_LOG", "ALERT_LOG#*"]
      DeleteItem     = ["UNSENT_ALERTS"]
    }
  }

  # By action, the resources that it may touch.
  bucket_arn = aws_s3_bucket.data.arn
  other_access = {
    processor = {
      "s3:PutObject" = [
        for folder in concat(["processed", "refused", "clocks"], var.batch_processed_objects ? ["processed_batch"] : []) :
        "${local.bucket_arn}/${folder}/*"
      ]
      "s3:GetObject"    = ["${local.bucket_arn}/clocks/*"]
      "s3:ListBucket"   = [local.bucket_arn] # Without it, S3 answers 403 for an absent object.
      "sqs:SendMessage" = aws_sqs_queue.batches[*].arn
    }
    aggregator = {
      "s3:PutObject"  = ["${local.bucket_arn}/${var.output_prefix}/*"]
      "s3:GetObject"  = ["${local.bucket_arn}/${var.output_prefix}/*"]
      "s3:ListBucket" = [local.bucket_arn] # Without it, S3 answers 403 for an absent object.
    }
    presigner = {
      "s3:PutObject" = [for id in local.image_folders : "${local.bucket_arn}/image_snapshot/factory_id=${id}/*"]
    }
    alerts = {
      "s3:GetObject"                  = ["${local.bucket_arn}/processed/*/state_snapshot/*"]
      "secretsmanager:GetSecretValue" = [aws_secretsmanager_secret.webhooks.arn]
    }
  }
}

resource "aws_iam_role" "function" {
  for_each           = local.functions
  name               = each.value.name
  assume_role_policy = local.trust.lambda
}

resource "aws_iam_role_policy" "function" {
  for_each = local.functions
  name     = "handler"
  role     = aws_iam_role.function[each.key].id
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = concat(
      [for action, keys in local.table_access[each.key] : {
        Effect    = "Allow"
        Action    = "dynamodb:${action}"
        Resource  = [aws_dynamodb_table.status.arn]
        Condition = { "ForAllValues:StringLike" = { "dynamodb:LeadingKeys" = keys } }
      } if length(keys) > 0],
      [for action, arns in local.other_access[each.key] : {
        Effect   = "Allow"
        Action   = action
        Resource = arns
      } if length(arns) > 0],
    )
  })
}

# What Lambda itself does with the role: logs, failed events, and polling the queue of batches.
resource "aws_iam_role_policy" "platform" {
  for_each = local.functions
  name     = "platform"
  role     = aws_iam_role.function[each.key].id
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = concat(
      [{
        Effect   = "Allow"
        Action   = ["logs:CreateLogStream", "logs:PutLogEvents"]
        Resource = "${aws_cloudwatch_log_group.function[each.key].arn}:*"
      }],
      [for key in local.asynchronous : {
        Effect   = "Allow"
        Action   = ["sqs:SendMessage"]
        Resource = aws_sqs_queue.failures.arn
      } if key == each.key],
      [for queue in aws_sqs_queue.batches : {
        Effect   = "Allow"
        Action   = ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"]
        Resource = queue.arn
      } if each.key == "processor"],
    )
  })
}
