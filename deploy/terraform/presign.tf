# The function checks the token, and the variable's validation sees to it that there is one.

resource "aws_apigatewayv2_api" "presign" {
  name          = "${var.name_prefix}-SnapshotPresign"
  protocol_type = "HTTP"
}

resource "aws_apigatewayv2_integration" "presign" {
  api_id                 = aws_apigatewayv2_api.presign.id
  integration_type       = "AWS_PROXY"
  integration_uri        = aws_lambda_function.this["presigner"].invoke_arn
  payload_format_version = "2.0"
}

resource "aws_apigatewayv2_route" "presign" {
  for_each  = toset(["POST", "OPTIONS"])
  api_id    = aws_apigatewayv2_api.presign.id
  route_key = "${each.key} /image-snapshot/presign"
  target    = "integrations/${aws_apigatewayv2_integration.presign.id}"
}

resource "aws_apigatewayv2_stage" "presign" {
  api_id      = aws_apigatewayv2_api.presign.id
  name        = "$default"
  auto_deploy = true
  default_route_settings {
    throttling_rate_limit  = 5
    throttling_burst_limit = 20
  }
}

resource "aws_lambda_permission" "presign" {
  statement_id  = "presign-api"
  action        = "lambda:InvokeFunction"
  function_name = aws_lambda_function.this["presigner"].function_name
  principal     = "apigateway.amazonaws.com"
  source_arn    = "${aws_apigatewayv2_api.presign.execution_arn}/*/*/image-snapshot/presign"
}
