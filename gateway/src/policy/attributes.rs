//! The words in the names of Neutron's attributes, as far as the top serves them.
//!
//! A rule for any attribute is applied. This only finds those that can never come up.

const WORDS: &str = "\
    action addresses admin_state_up allocation_pools allowed_address_pairs \
    availability_zone_hints availability_zones binding cidr created_at default_prefixlen \
    default_quota description device_id device_owner direction dns_nameservers enable_dhcp \
    enable_snat ethertype external external_fixed_ips external_gateway_info extra_dhcp_opts \
    fixed_ip_address fixed_ips floating_ip_address floating_network_id gateway_ip host_id \
    host_routes hosts id ip_address ip_allocation ip_version ipv6_address_mode ipv6_ra_mode \
    is_default l2_adjacency mac_address max_prefixlen min_prefixlen mtu name network_id \
    network_type normalized_cidr object_id object_type physical_network port_id port_range_max \
    port_range_min port_security_enabled prefixes prefixlen profile project_id protocol provider \
    address_scope_id ipv4_address_scope ipv6_address_scope dns_assignment dns_domain dns_name \
    port_forwardings qos_policy_id rules stateful sub_ports trunk_details \
    remote_address_group_id remote_group_id remote_ip_prefix revision_number router router_id \
    routes security_group_id security_group_rules security_groups segment_id segmentation_id \
    segments shared status subnet_id subnetpool_id subnets tags target_project target_tenant \
    tenant_id updated_at use_default_subnetpool vif_details vif_type vnic_type";

pub(super) fn is_for_unknown_one(rule: &str) -> bool {
    rule.split(':').skip(1).any(|word| WORDS.split(' ').all(|known| known != word))
}
