output "table_name" {
  value = aws_dynamodb_table.status.name
}

output "table_stream_arn" {
  description = "For the dashboard's live push."
  value       = aws_dynamodb_table.status.stream_arn
}

output "bucket_name" {
  value = aws_s3_bucket.data.id
}

output "iot_endpoint" {
  description = "A device's AEGIS_IOT_ENDPOINT."
  value       = data.aws_iot_endpoint.this.endpoint_address
}

output "presign_endpoint" {
  description = "A device's AEGIS_PRESIGN_ENDPOINT."
  value       = "${aws_apigatewayv2_api.presign.api_endpoint}/image-snapshot/presign"
}

output "certificates" {
  description = "By factory, the certificate for its signing request."
  value       = { for id, it in aws_iot_certificate.factory : id => it.certificate_pem }
  sensitive   = true
}

output "webhook_secret_arn" {
  value = aws_secretsmanager_secret.webhooks.arn
}

output "failure_queue_url" {
  value = aws_sqs_queue.failures.url
}

output "function_names" {
  value = { for key, function in aws_lambda_function.this : key => function.function_name }
}
