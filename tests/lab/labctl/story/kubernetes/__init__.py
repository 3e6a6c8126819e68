"""The requests of kubernetes/cloud-provider-openstack, replayed without Kubernetes."""
