# A real guest whose configuration names no zone.

terraform {
  required_providers {
    openstack = {
      source = "terraform-provider-openstack/openstack"
    }
  }
}

provider "openstack" {}

variable "name" {
  type = string
}

variable "port" {
  type = string
}

variable "volume_type" {
  type = string
}

variable "user_data" {
  type = string
}

resource "openstack_compute_keypair_v2" "this" {
  name = var.name
}

resource "openstack_compute_instance_v2" "this" {
  name         = var.name
  image_name   = "guest"
  flavor_name  = "m1.tiny"
  key_pair     = openstack_compute_keypair_v2.this.name
  user_data    = var.user_data
  metadata     = { tier = "front" }
  tags         = ["movable"]
  config_drive = true

  network {
    port = var.port
  }
}

resource "openstack_blockstorage_volume_v3" "data" {
  name        = var.name
  size        = 1
  volume_type = var.volume_type
  metadata    = { holds = "data" }
}

resource "openstack_compute_volume_attach_v2" "data" {
  instance_id = openstack_compute_instance_v2.this.id
  volume_id   = openstack_blockstorage_volume_v3.data.id
}
