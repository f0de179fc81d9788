# A factory's certificate can publish only under aegis/{its id}/. The processor is told the topic,
# and refuses a body that names another factory.

locals {
  rule_names = { for id in var.factory_ids : id => replace("${var.name_prefix}_${id}", "-", "_") }
  certificates = merge(
    { for id, arn in var.certificate_arns : "${id}/given" => { factory_id = id, arn = arn } },
    { for id, it in aws_iot_certificate.factory : "${id}/signed" => { factory_id = id, arn = it.arn } },
  )
}

data "aws_iot_endpoint" "this" {
  endpoint_type = "iot:Data-ATS"
}

resource "aws_iot_thing" "factory" {
  for_each = var.factory_ids
  name     = "${var.name_prefix}-${each.key}"
}

resource "aws_iot_policy" "factory" {
  for_each = var.factory_ids
  name     = "${var.name_prefix}-${each.key}"
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [
      {
        # A client evicts another with its id, so factories share none.
        Effect   = "Allow"
        Action   = "iot:Connect"
        Resource = [for id in concat([each.key], lookup(var.client_ids, each.key, [])) : "${local.iot_arn}:client/${id}"]
      },
      {
        Effect   = "Allow"
        Action   = "iot:Publish"
        Resource = [for type in ["factory_state", "infra_state", "image_snapshot"] : "${local.iot_arn}:topic/aegis/${each.key}/${type}"]
      },
    ]
  })
}

resource "aws_iot_certificate" "factory" {
  for_each = var.certificate_requests
  csr      = each.value
  active   = true
}

resource "aws_iot_policy_attachment" "factory" {
  for_each = local.certificates
  policy   = aws_iot_policy.factory[each.value.factory_id].name
  target   = each.value.arn
}

resource "aws_iot_thing_principal_attachment" "factory" {
  for_each  = local.certificates
  thing     = aws_iot_thing.factory[each.value.factory_id].name
  principal = each.value.arn
}

# A rule's actions share one SELECT, and the raw object must be the message alone: hence two rules.
resource "aws_iot_topic_rule" "raw" {
  for_each    = var.factory_ids
  name        = "${local.rule_names[each.key]}_raw"
  enabled     = true
  sql         = "SELECT * FROM 'aegis/${each.key}/+'"
  sql_version = "2016-03-23"
  s3 {
    bucket_name = aws_s3_bucket.data.id
    role_arn    = aws_iam_role.rule[each.key].arn
    key = join("/", [
      "raw/${each.key}/$${topic(3)}",
      "yyyy=$${parse_time(\"yyyy\", timestamp(), \"UTC\")}",
      "mm=$${parse_time(\"MM\", timestamp(), \"UTC\")}",
      "dd=$${parse_time(\"dd\", timestamp(), \"UTC\")}",
      "$${message_id}.json",
    ])
  }
  error_action {
    sqs {
      queue_url  = aws_sqs_queue.failures.url
      role_arn   = aws_iam_role.rule[each.key].arn
      use_base64 = false
    }
  }
}

# In base64, no key of the body can pass for the topic or for a refresh, and a body with NaN
# in it, or one that is no JSON, still reaches the processor.
resource "aws_iot_topic_rule" "processor" {
  for_each    = var.factory_ids
  name        = "${local.rule_names[each.key]}_processor"
  enabled     = true
  sql         = "SELECT topic() AS mqtt_topic, encode(*, 'base64') AS body_base64 FROM 'aegis/${each.key}/+'"
  sql_version = "2016-03-23"
  lambda {
    function_arn = aws_lambda_function.this["processor"].arn
  }
  error_action {
    sqs {
      queue_url  = aws_sqs_queue.failures.url
      role_arn   = aws_iam_role.rule[each.key].arn
      use_base64 = false
    }
  }
}

# One statement for all the rules: a function's policy has room for only a few dozen.
resource "aws_lambda_permission" "rules" {
  statement_id   = "iot-rules"
  action         = "lambda:InvokeFunction"
  function_name  = aws_lambda_function.this["processor"].function_name
  principal      = "iot.amazonaws.com"
  source_account = local.account
  source_arn     = "${local.iot_arn}:rule/${replace(var.name_prefix, "-", "_")}_*_processor"
}

resource "aws_iam_role" "rule" {
  for_each           = var.factory_ids
  name               = "${var.name_prefix}-IoTRule-${each.key}"
  assume_role_policy = local.trust.iot
}

resource "aws_iam_role_policy" "rule" {
  for_each = var.factory_ids
  name     = "rule"
  role     = aws_iam_role.rule[each.key].id
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [
      { Effect = "Allow", Action = "s3:PutObject", Resource = "${local.bucket_arn}/raw/${each.key}/*" },
      { Effect = "Allow", Action = "sqs:SendMessage", Resource = aws_sqs_queue.failures.arn },
    ]
  })
}
