# What changes for a large fleet. Lambda takes 4 KB of environment, and IAM 10 KB of a role's
# policies, so neither can list hundreds of factories. The lists are then an item of the table.

locals {
  image_factory_ids = var.image_factory_ids == null ? var.factory_ids : var.image_factory_ids
  is_large_fleet    = length(var.factory_ids) > 25 # Both lists of so many are under 2 KB.

  lists_item = jsonencode({
    pk                  = { S = "SETTINGS" }
    sk                  = { S = "FACTORY_LISTS" }
    factory_ids         = { S = join(",", var.factory_ids) }
    allowed_factory_ids = { S = join(",", local.image_factory_ids) }
  })
  # A function reads the item once. A new digest makes Lambda start it afresh.
  list_variables = local.is_large_fleet ? { FACTORY_LISTS_DIGEST = sha256(local.lists_item) } : {
    FACTORY_IDS = join(",", var.factory_ids)
  }
  presigner_list_variables = local.is_large_fleet ? {} : { ALLOWED_FACTORY_IDS = join(",", local.image_factory_ids) }
  list_keys                = local.is_large_fleet ? ["SETTINGS"] : []
  image_folders            = local.is_large_fleet ? toset(["*"]) : local.image_factory_ids

  # Past 100 factories there is one trigger for all processed objects, and the function picks.
  snapshot_prefixes = length(var.factory_ids) > 100 ? { all = "processed/" } : {
    for id in var.factory_ids : id => "processed/${id}/state_snapshot/"
  }
}

resource "aws_dynamodb_table_item" "factory_lists" {
  count      = local.is_large_fleet ? 1 : 0
  table_name = aws_dynamodb_table.status.name
  hash_key   = aws_dynamodb_table.status.hash_key
  range_key  = aws_dynamodb_table.status.range_key
  item       = local.lists_item
}
