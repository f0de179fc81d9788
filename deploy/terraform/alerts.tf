# The URLs are put in by hand, so that they are never in Terraform's state.
resource "aws_secretsmanager_secret" "webhooks" {
  name_prefix = "${var.name_prefix}-AlertWebhooks-"
  description = "One webhook URL, or JSON of URLs by factory id, with * for the others."
}

resource "aws_lambda_permission" "snapshots" {
  statement_id   = "new-snapshots"
  action         = "lambda:InvokeFunction"
  function_name  = aws_lambda_function.this["alerts"].function_name
  principal      = "s3.amazonaws.com"
  source_account = local.account
  source_arn     = local.bucket_arn
}

resource "aws_s3_bucket_notification" "snapshots" {
  bucket = aws_s3_bucket.data.id
  dynamic "lambda_function" {
    for_each = local.snapshot_prefixes
    content {
      id                  = lambda_function.key
      lambda_function_arn = aws_lambda_function.this["alerts"].arn
      events              = ["s3:ObjectCreated:*"]
      filter_prefix       = lambda_function.value
      filter_suffix       = ".json"
    }
  }
  depends_on = [aws_lambda_permission.snapshots]
}
