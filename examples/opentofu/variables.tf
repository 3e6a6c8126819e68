variable "name" {
  description = "What the resources' names start with"
  type        = string
  default     = "example"
}

variable "zones" {
  description = "Each gets a server, and the first the volume"
  type        = list(string)
  default     = ["az1", "az2"]
}

variable "cidr" {
  type    = string
  default = "10.42.0.0/24"
}

variable "image" {
  type    = string
  default = "tiny"
}

variable "flavor" {
  type    = string
  default = "m1.tiny"
}

variable "public_key" {
  description = "Without one, a key pair is generated and its private half kept in the state"
  type        = string
  default     = null
}
