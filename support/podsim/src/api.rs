//! What sets the APIs apart on the wire: versions, microversions and error envelopes.

use axum::http::StatusCode;
use serde_json::{Value, json};

use crate::http::{Error, Microversion, Request, Response, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Api {
    Keystone,
    Glance,
    Neutron,
    Nova,
    Cinder,
    Placement,
}

/// An API's microversions, which all share one major number.
#[derive(Clone, Copy)]
pub(crate) struct Microversions {
    service: &'static str,
    major: u32,
    min: Microversion,
    pub(crate) max: Microversion,
}

impl Api {
    /// The catalog's service type and name, and the path that its endpoints have.
    pub(crate) fn catalog_entry(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Keystone => ("identity", "keystone", "/v3"),
            Self::Glance => ("image", "glance", ""),
            Self::Neutron => ("network", "neutron", ""),
            Self::Nova => ("compute", "nova", "/v2.1"),
            Self::Cinder => ("volumev3", "cinder", "/v3/%(project_id)s"),
            Self::Placement => ("placement", "placement", ""),
        }
    }

    /// The first segment of every path.
    pub(crate) fn version(self) -> Option<&'static str> {
        match self {
            Self::Keystone | Self::Cinder => Some("v3"),
            Self::Glance => Some("v2"),
            Self::Neutron => Some("v2.0"),
            Self::Nova => Some("v2.1"),
            Self::Placement => None,
        }
    }

    pub(crate) fn microversions(self) -> Option<Microversions> {
        let (service, major, min, max) = match self {
            Self::Nova => ("compute", 2, 1, 93),
            Self::Cinder => ("volume", 3, 0, 70),
            Self::Placement => ("placement", 1, 0, 39),
            Self::Keystone | Self::Glance | Self::Neutron => return None,
        };
        Some(Microversions { service, major, min, max })
    }

    /// The answer at the root of the service or, if `versioned`, at the root of its version.
    pub(crate) fn discovery(
        self,
        url: &str,
        range: Option<Microversions>,
        versioned: bool,
    ) -> Response {
        let id = match self {
            Self::Keystone => "v3.14",
            Self::Glance => "v2.15",
            Self::Cinder => "v3.0",
            Self::Placement => "v1.0",
            Self::Neutron | Self::Nova => self.version().unwrap_or_default(),
        };
        let href = self.version().map_or(url.into(), |version| format!("{url}/{version}/"));
        let status = if self == Self::Keystone { "stable" } else { "CURRENT" };
        let mut version =
            json!({"id": id, "status": status, "links": [{"rel": "self", "href": href}]});
        if let Some(range) = range {
            let max = if self == Self::Placement { "max_version" } else { "version" };
            version[max] = range.spell(range.max).into();
            version["min_version"] = range.spell(range.min).into();
        }
        match (self, versioned) {
            (Self::Keystone | Self::Nova, true) => Response::ok(json!({"version": version})),
            (Self::Keystone, false) => {
                Response::new(300, json!({"versions": {"values": [version]}}))
            }
            (Self::Glance | Self::Cinder, false) => {
                Response::new(300, json!({"versions": [version]}))
            }
            _ => Response::ok(json!({"versions": [version]})),
        }
    }

    pub(crate) fn error(self, Error { status, kind, message }: Error) -> Response {
        let title = StatusCode::from_u16(status).ok().and_then(|code| code.canonical_reason());
        let title = title.unwrap_or("Error");
        let body = match self {
            Self::Neutron if status != 401 => {
                let kind = kind.unwrap_or_else(|| format!("HTTP{}", title.replace(' ', "")));
                json!({"NeutronError": {"type": kind, "message": message, "detail": ""}})
            }
            Self::Nova | Self::Cinder if status != 401 => fault(status, &message),
            Self::Placement if status != 401 => {
                json!({"errors": [{"status": status, "title": title, "detail": message}]})
            }
            _ => json!({"error": {"code": status, "title": title, "message": message}}),
        };
        Response::new(status, body)
    }
}

fn fault(status: u16, message: &str) -> Value {
    let envelope = match status {
        400 => "badRequest",
        403 => "forbidden",
        404 => "itemNotFound",
        405 => "badMethod",
        409 => "conflictingRequest",
        413 | 429 => "overLimit",
        503 => "serviceUnavailable",
        _ => "computeFault",
    };
    json!({envelope: {"code": status, "message": message}})
}

impl Microversions {
    const NOVA_HEADER: &str = "x-openstack-nova-api-version";
    const HEADER: &str = "openstack-api-version";

    pub(crate) fn negotiate(self, request: &Request) -> Result<Microversion> {
        let mut entries = request.header(Self::HEADER).unwrap_or_default().split(',');
        let asked = entries.find_map(|entry| entry.trim().strip_prefix(self.service));
        let legacy = request.header(Self::NOVA_HEADER).filter(|_| self.service == "compute");
        let asked = match asked.or(legacy).map(str::trim) {
            None => return Ok(self.min),
            Some("latest") => return Ok(self.max),
            Some(asked) => asked,
        };
        let numbers = asked.split_once('.').map(|(major, minor)| (major.parse(), minor.parse()));
        let Some((Ok::<u32, _>(major), Ok(minor))) = numbers else {
            return Err(Error::bad_request(format!("API version {asked} has an invalid format.")));
        };
        if major != self.major || !(self.min..=self.max).contains(&minor) {
            let (min, max) = (self.spell(self.min), self.spell(self.max));
            let message = format!("Version {asked} is not supported: use {min} to {max}.");
            return Err(Error::new(406, message));
        }
        Ok(minor)
    }

    /// Tells the client which microversion was served.
    pub(crate) fn stamp(self, mut response: Response, served: Microversion) -> Response {
        if self.service == "compute" {
            response = response.with_header(Self::NOVA_HEADER, self.spell(served));
        }
        let value = format!("{} {}", self.service, self.spell(served));
        response.with_header(Self::HEADER, value).with_header("vary", "OpenStack-API-Version")
    }

    fn spell(self, minor: Microversion) -> String {
        format!("{}.{minor}", self.major)
    }
}
