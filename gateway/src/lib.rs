//! One Neutron, Nova and Cinder API in front of several OpenStack clouds.
