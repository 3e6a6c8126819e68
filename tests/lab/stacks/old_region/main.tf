# What a tenant has applied to one region, years before trefoil came.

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

variable "image" {
  type = string
}

variable "public" {
  description = "The external network's name"
  type        = string
}

data "openstack_networking_network_v2" "public" {
  name = var.public
}

resource "openstack_networking_network_v2" "this" {
  name        = var.name
  description = "From before"
  tags        = ["old"]
}

resource "openstack_networking_subnetpool_v2" "this" {
  name              = var.name
  prefixes          = ["10.42.0.0/16"]
  default_prefixlen = 24
}

resource "openstack_networking_subnet_v2" "this" {
  name            = var.name
  network_id      = openstack_networking_network_v2.this.id
  subnetpool_id   = openstack_networking_subnetpool_v2.this.id
  dns_nameservers = ["192.0.2.53"]
}

resource "openstack_networking_router_v2" "this" {
  name                = var.name
  external_network_id = data.openstack_networking_network_v2.public.id
}

resource "openstack_networking_router_interface_v2" "this" {
  router_id = openstack_networking_router_v2.this.id
  subnet_id = openstack_networking_subnet_v2.this.id
}

resource "openstack_networking_router_route_v2" "this" {
  router_id        = openstack_networking_router_interface_v2.this.router_id
  destination_cidr = "172.16.0.0/24"
  next_hop         = cidrhost(openstack_networking_subnet_v2.this.cidr, 200)
}

resource "openstack_networking_secgroup_v2" "members" {
  name        = "members"
  description = "Pings between the members"
}

resource "openstack_networking_secgroup_rule_v2" "members" {
  security_group_id = openstack_networking_secgroup_v2.members.id
  direction         = "ingress"
  ethertype         = "IPv4"
  protocol          = "icmp"
  remote_group_id   = openstack_networking_secgroup_v2.members.id
}

resource "openstack_networking_secgroup_v2" "outside" {
  name = "outside"
}

resource "openstack_networking_secgroup_rule_v2" "outside" {
  description       = "Pings from outside"
  security_group_id = openstack_networking_secgroup_v2.outside.id
  direction         = "ingress"
  ethertype         = "IPv4"
  protocol          = "icmp"
  remote_ip_prefix  = "203.0.113.0/24"
}

resource "openstack_networking_port_v2" "front" {
  name       = "front"
  network_id = openstack_networking_network_v2.this.id
  security_group_ids = [
    openstack_networking_secgroup_v2.members.id,
    openstack_networking_secgroup_v2.outside.id,
  ]

  fixed_ip {
    subnet_id = openstack_networking_router_interface_v2.this.subnet_id
  }
}

resource "openstack_networking_floatingip_v2" "front" {
  pool    = var.public
  port_id = openstack_networking_port_v2.front.id
}

resource "openstack_compute_keypair_v2" "this" {
  name = var.name
}

resource "openstack_compute_servergroup_v2" "this" {
  name     = var.name
  policies = ["soft-anti-affinity"]
}

resource "openstack_compute_instance_v2" "front" {
  name              = "front"
  availability_zone = "nova"
  image_id          = var.image
  flavor_name       = "m1.tiny"
  key_pair          = openstack_compute_keypair_v2.this.name
  config_drive      = true

  network {
    port = openstack_networking_port_v2.front.id
  }
}

# Nova makes this one's port.
resource "openstack_compute_instance_v2" "back" {
  name            = "back"
  image_id        = var.image
  flavor_name     = "m1.tiny"
  security_groups = [openstack_networking_secgroup_v2.members.name]
  metadata        = { tier = "back" }
  config_drive    = true

  network {
    uuid = openstack_networking_subnet_v2.this.network_id
  }

  scheduler_hints {
    group = openstack_compute_servergroup_v2.this.id
  }
}

resource "openstack_blockstorage_volume_v3" "data" {
  name              = "data"
  size              = 1
  availability_zone = "nova"
}

resource "openstack_compute_volume_attach_v2" "data" {
  instance_id = openstack_compute_instance_v2.back.id
  volume_id   = openstack_blockstorage_volume_v3.data.id
}
