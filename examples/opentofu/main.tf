# One network over two zones, a server in each, and a volume on the first.
# Nothing here is particular to trefoil: the zones just happen to be different clouds.

terraform {
  required_providers {
    openstack = {
      source  = "terraform-provider-openstack/openstack"
      version = ">= 1.31"
    }
  }
}

# The credentials and the region come from the OS_* variables.
provider "openstack" {}

resource "openstack_networking_network_v2" "this" {
  name           = var.name
  admin_state_up = true
}

resource "openstack_networking_subnet_v2" "this" {
  name       = var.name
  network_id = openstack_networking_network_v2.this.id
  cidr       = var.cidr
}

resource "openstack_networking_secgroup_v2" "this" {
  name        = var.name
  description = "SSH from anywhere, and pings between the members"
}

resource "openstack_networking_secgroup_rule_v2" "ssh" {
  security_group_id = openstack_networking_secgroup_v2.this.id
  direction         = "ingress"
  ethertype         = "IPv4"
  protocol          = "tcp"
  port_range_min    = 22
  port_range_max    = 22
  remote_ip_prefix  = "0.0.0.0/0"
}

resource "openstack_networking_secgroup_rule_v2" "ping" {
  security_group_id = openstack_networking_secgroup_v2.this.id
  direction         = "ingress"
  ethertype         = "IPv4"
  protocol          = "icmp"
  remote_group_id   = openstack_networking_secgroup_v2.this.id
}

resource "openstack_compute_keypair_v2" "this" {
  name       = var.name
  public_key = var.public_key
}

resource "openstack_networking_port_v2" "server" {
  for_each = toset(var.zones)

  name               = "${var.name}-${each.key}"
  network_id         = openstack_networking_network_v2.this.id
  admin_state_up     = true
  security_group_ids = [openstack_networking_secgroup_v2.this.id]

  fixed_ip {
    subnet_id = openstack_networking_subnet_v2.this.id
  }
}

resource "openstack_compute_instance_v2" "server" {
  for_each = toset(var.zones)

  name              = "${var.name}-${each.key}"
  availability_zone = each.key
  image_name        = var.image
  flavor_name       = var.flavor
  key_pair          = openstack_compute_keypair_v2.this.name
  metadata          = { stack = var.name }

  network {
    port = openstack_networking_port_v2.server[each.key].id
  }
}

# A project's servers and volumes in one zone land in the same pod.
resource "openstack_blockstorage_volume_v3" "data" {
  name              = "${var.name}-data"
  size              = 1
  availability_zone = var.zones[0]
  metadata          = { stack = var.name }
}

resource "openstack_compute_volume_attach_v2" "data" {
  instance_id = openstack_compute_instance_v2.server[var.zones[0]].id
  volume_id   = openstack_blockstorage_volume_v3.data.id
}

output "addresses" {
  description = "Each zone's server's address"
  value       = { for zone, port in openstack_networking_port_v2.server : zone => port.all_fixed_ips[0] }
}
