variable "bucket_name" {
  description = "The bucket to create. Its name must be unique in all of AWS."
  type        = string
}

variable "presign_token" {
  description = "The bearer token of the presign API, which devices have as AEGIS_PRESIGN_TOKEN."
  type        = string
  sensitive   = true
  nullable    = false
  validation {
    condition     = can(regex("^[!-~]{32,}$", var.presign_token))
    error_message = "The token needs 32 or more characters and no space. Make one with: openssl rand -hex 32"
  }
}

variable "name_prefix" {
  description = "Starts the name of every resource but the bucket."
  type        = string
  default     = "AEGIS"
  validation {
    condition     = can(regex("^[A-Za-z0-9-]{1,16}$", var.name_prefix))
    error_message = "The prefix is 1 to 16 letters, digits and hyphens."
  }
}

variable "table_name" {
  description = "The table to create. Default: {name_prefix}-DynamoDB-FactoryStatus."
  type        = string
  default     = null
}

variable "factory_ids" {
  description = "The factories. Each gets a thing, a policy, rules and a place on both schedules."
  type        = set(string)
  default     = ["factory-a", "factory-b", "factory-c"]
  validation {
    # An id goes into IoT SQL, ARN patterns and rule names, where a hyphen becomes an underscore.
    condition     = length(var.factory_ids) > 0 && alltrue([for id in var.factory_ids : can(regex("^[A-Za-z0-9][A-Za-z0-9-]{0,35}$", id))])
    error_message = "Give one or more ids, each of 1 to 36 letters, digits and hyphens."
  }
}

variable "image_factory_ids" {
  description = "The factories that may upload images. Default: all."
  type        = set(string)
  default     = null
  validation {
    condition     = var.image_factory_ids == null ? true : length(var.image_factory_ids) > 0 && length(setsubtract(var.image_factory_ids, var.factory_ids)) == 0
    error_message = "Give one or more of factory_ids."
  }
}

variable "certificate_requests" {
  description = "By factory, a certificate signing request in PEM. The private key stays on the device."
  type        = map(string)
  default     = {}
  validation {
    condition     = length(setsubtract(keys(var.certificate_requests), var.factory_ids)) == 0
    error_message = "Each key must be one of factory_ids."
  }
}

variable "certificate_arns" {
  description = "By factory, a certificate that IoT Core already has."
  type        = map(string)
  default     = {}
  validation {
    condition     = length(setsubtract(keys(var.certificate_arns), var.factory_ids)) == 0
    error_message = "Each key must be one of factory_ids."
  }
}

variable "client_ids" {
  description = "By factory, the MQTT client ids that it may use besides its own id."
  type        = map(list(string))
  default     = {}
  validation {
    condition     = length(setsubtract(keys(var.client_ids), var.factory_ids)) == 0
    error_message = "Each key must be one of factory_ids."
  }
}

variable "batch_processed_objects" {
  description = "Write processed objects in batches, for half the cost and no object per message."
  type        = bool
  default     = false
}

variable "bucket_minutes" {
  description = "The length of a graph bucket, and so the aggregator's schedule."
  type        = number
  default     = 5
  validation {
    condition     = contains([1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30, 60], var.bucket_minutes)
    error_message = "It must divide 60."
  }
}

variable "output_prefix" {
  description = "Where in the bucket the graph's objects go."
  type        = string
  default     = "processed_agg"
  validation {
    condition     = can(regex("^[\\w-]+(/[\\w-]+)*$", var.output_prefix))
    error_message = "Give a path of letters, digits, _ and -, with no slash at either end."
  }
}

variable "settings" {
  description = "More variables for every function, such as { GRAPH_TTL_HOURS = 72 }. The module's own win."
  type        = map(string)
  default     = {}
}

variable "refresh_enabled" {
  description = "Whether the one-minute refresh runs."
  type        = bool
  default     = true
}

variable "aggregator_enabled" {
  description = "Whether the aggregator's schedule runs."
  type        = bool
  default     = true
}

variable "functions" {
  description = "Another name, memory_mb or timeout_seconds for processor, aggregator, presigner or alerts."
  type        = map(object({ name = optional(string), memory_mb = optional(number), timeout_seconds = optional(number) }))
  default     = {}
  validation {
    condition     = length(setsubtract(keys(var.functions), ["processor", "aggregator", "presigner", "alerts"])) == 0
    error_message = "The functions are processor, aggregator, presigner and alerts."
  }
}

variable "zip_path" {
  description = "The functions' code. Default: what `make lambda` builds."
  type        = string
  default     = null
}

variable "architecture" {
  description = "x86_64 or arm64, as the zip was built."
  type        = string
  default     = "x86_64"
}

variable "log_retention_days" {
  description = "How long the functions' logs are kept."
  type        = number
  default     = 30
}

variable "alarm_actions" {
  description = "ARNs, such as an SNS topic's, that the alarms notify."
  type        = list(string)
  default     = []
}

variable "deletion_protection" {
  description = "While true, neither the table nor a bucket with objects in it can be destroyed."
  type        = bool
  default     = true
}
