# The factory pipeline on AWS. docs/aws.md is the guide.

terraform {
  required_version = ">= 1.9"
  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "~> 6.0"
    }
  }
}

data "aws_caller_identity" "this" {}
data "aws_partition" "this" {}
data "aws_region" "this" {}

locals {
  account = data.aws_caller_identity.this.account_id
  iot_arn = "arn:${data.aws_partition.this.partition}:iot:${data.aws_region.this.region}:${local.account}"
  batches = var.batch_processed_objects ? 1 : 0

  # Who may take on a role. A service that acts for other accounts too must be acting for this one.
  trust = {
    for service in ["lambda", "iot", "scheduler"] : service => jsonencode({
      Version = "2012-10-17"
      Statement = [merge(
        { Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "${service}.amazonaws.com" } },
        service == "lambda" ? {} : { Condition = { StringEquals = { "aws:SourceAccount" = local.account } } },
      )]
    })
  }
}
