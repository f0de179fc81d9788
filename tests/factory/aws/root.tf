# Both layouts, side by side in one account.

variable "zip_path" {}
variable "certificate_request" {}
variable "token" { default = "0123456789abcdef0123456789abcdef" }
variable "factory_ids" {
  type    = list(string)
  default = ["factory-a", "north"]
}

module "compatible" {
  source               = "./module"
  bucket_name          = "compatible"
  zip_path             = var.zip_path
  presign_token        = var.token
  factory_ids          = var.factory_ids
  certificate_requests = { north = var.certificate_request }
  client_ids           = { north = ["edge-iot-publisher-pi"] }
}

module "batched" {
  source                  = "./module"
  bucket_name             = "batched"
  name_prefix             = "Batched"
  zip_path                = var.zip_path
  presign_token           = var.token
  factory_ids             = var.factory_ids
  image_factory_ids       = ["north"]
  batch_processed_objects = true
  refresh_enabled         = false
  functions               = { processor = { memory_mb = 256, timeout_seconds = 20 } }
  settings                = { HISTORY_TTL_HOURS = 3, OBJECT_TTL_DAYS = 90 }
}

# A large fleet, of which only the parts that all factories share are applied.
variable "fleet" {
  type    = list(string)
  default = []
}

module "fleet" {
  count             = length(var.fleet) > 0 ? 1 : 0
  source            = "./module"
  bucket_name       = "a-bucket-for-a-fleet-with-a-name-that-is-as-long-as-s3-takes-it"
  name_prefix       = "Fleet"
  zip_path          = var.zip_path
  presign_token     = var.token
  factory_ids       = var.fleet
  image_factory_ids = slice(var.fleet, 1, length(var.fleet))
}
