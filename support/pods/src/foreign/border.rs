//! One call's way into a foreign pod, and its answer's way back.

use std::sync::Arc;

use serde_json::json;
use tokio::time::timeout;
use uuid::Uuid;

use super::{Account, Directory, Foreign};
use crate::catalog::Endpoint;
use crate::keystone::Keystone;
use crate::request::Target;
use crate::transport::{Message, Peer};
use crate::{Cloud, Error, Principal, Reply, Request, Role, Service};

/// Stands for every project that has no counterpart, so that reading makes none. It stays empty.
const VISITORS: &str = "";

#[derive(Clone)]
pub(crate) struct Border {
    pub(super) cloud: Cloud,
    pub(super) foreign: Arc<Foreign>,
    pub(super) directory: Arc<dyn Directory>,
    pub(crate) translates: bool,
}

/// Its ids are the pod's.
pub(crate) struct StandIn {
    pub(super) record: Uuid,
    pub(super) project_id: String,
    pub(super) user_id: String,
    pub(crate) keystone: Keystone,
}

/// Whom a call is for, and who makes it in their place.
pub(super) struct Crossing<'a> {
    pub(super) border: &'a Border,
    pub(super) service: Service,
    pub(super) principal: Principal,
    pub(super) stand_in: Arc<StandIn>,
    /// Whether the projects that the call names are to get counterparts.
    pub(super) may_create: bool,
}

impl Border {
    pub(crate) async fn send(&self, request: Request) -> Result<Reply, Error> {
        let (peer, deadline) = (self.peer(request.client.service), request.deadline);
        if !peer.is_healthy() {
            return Err(peer.unavailable("its latest calls failed"));
        }
        let late = |_| Err(peer.unavailable("its Keystone did not answer in time"));
        let prepared = timeout(deadline, self.prepare(request)).await.unwrap_or_else(late);
        // A pod is of no use without its Keystone, so it must count as down.
        let is_outage = |it: &Error| matches!(it, Error::Transient(_)) && !it.is_over_share();
        if prepared.as_ref().is_err_and(is_outage) && !self.cloud.is_withholding() {
            peer.note_unreachable();
        }
        let (crossing, message) = prepared?;
        let reply = crossing.stand_in.keystone.call_peer(&peer, message, deadline).await?;
        if self.translates { crossing.translate_reply(reply).await } else { Ok(reply) }
    }

    pub(crate) fn peer(&self, service: Service) -> Arc<Peer> {
        self.foreign.peers[&service].clone()
    }

    pub(crate) async fn find(&self, service: Service) -> Result<Endpoint, Error> {
        let keystone = &self.service_user().await?.keystone;
        self.foreign.catalog.find(keystone, &self.foreign.region, service).await
    }

    pub(crate) async fn service_user(&self) -> Result<&Arc<StandIn>, Error> {
        let first = async || self.stand_in(&self.service_principal().await?, true).await;
        let own = self.foreign.service_user.get_or_try_init(first).await?;
        self.log_in(own).await.map(|()| own)
    }

    /// The record and the pod's id of a project's counterpart, which it makes if need be.
    pub(crate) async fn enter(&self, project_id: &str) -> Result<(Uuid, String), Error> {
        let Account { id, foreign_id } = self.directory.want_counterpart(project_id).await?;
        if let Some(foreign_id) = foreign_id {
            return Ok((id, foreign_id));
        }
        let foreign_id = self.create_project(id, project_id).await.map_err(refused_account)?;
        self.directory.confirm(id, &foreign_id).await?;
        Ok((id, foreign_id))
    }

    async fn prepare(&self, mut request: Request) -> Result<(Crossing<'_>, Message), Error> {
        let service = request.client.service;
        let endpoint = self.find(service).await?;
        let path = match &request.target {
            Target::Path(segments) => format!("/{}", segments.join("/")),
            Target::VersionDocument => String::new(),
        };
        let may_create = crate::is_change(&request.method, &path) && !self.cloud.is_withholding();
        let (principal, stand_in) = match request.client.actor.principal() {
            Some(user) => (user.clone(), self.stand_in(user, may_create).await?),
            None => (self.service_principal().await?, self.service_user().await?.clone()),
        };
        self.log_in(&stand_in).await?;
        let crossing = Crossing { border: self, service, principal, stand_in, may_create };
        if self.translates {
            crossing.translate_request(&mut request).await?;
        }
        let message = request.address(&endpoint, Some(&crossing.stand_in.project_id))?;
        Ok((crossing, message))
    }

    async fn service_principal(&self) -> Result<Principal, Error> {
        let own = self.cloud.service_identity().await?;
        let (project_id, user_id) = (own.project_id.clone(), own.user_id.clone());
        Ok(Principal { project_id, user_id, role: Role::Service })
    }

    async fn stand_in(&self, user: &Principal, may_create: bool) -> Result<Arc<StandIn>, Error> {
        let known = match may_create {
            true => Some(self.enter(&user.project_id).await?),
            false => self.entered(&user.project_id).await?,
        };
        let ((project, project_id), user_id, role) = match (known, user.role) {
            (Some(own), role) => (own, &*user.user_id, role),
            (None, Role::Admin) => (self.enter(VISITORS).await?, VISITORS, Role::Admin),
            (None, _) => (self.enter(VISITORS).await?, VISITORS, Role::Reader),
        };
        let Account { id, foreign_id } =
            self.directory.want_stand_in(project, user_id, role).await?;
        let establish = async {
            let user_id = match foreign_id {
                Some(user_id) => user_id,
                None => {
                    let made =
                        self.create_user(id, &project_id, role).await.map_err(refused_account)?;
                    self.directory.confirm(id, &made).await?;
                    made
                }
            };
            let access = self.foreign.access()?;
            let user = json!({"id": user_id, "password": access.key.password(id)});
            let keystone = access.admin.beside(json!({
                "identity": {"methods": ["password"], "password": {"user": user}},
                "scope": {"project": {"id": project_id}},
            }));
            Ok::<_, Error>(Arc::new(StandIn { record: id, project_id, user_id, keystone }))
        };
        self.foreign.stand_ins.try_get_with(id, establish).await.map_err(Arc::unwrap_or_clone)
    }

    /// As [`Self::enter`], for a counterpart that exists.
    pub(super) async fn entered(&self, project_id: &str) -> Result<Option<(Uuid, String)>, Error> {
        let known = self.directory.counterpart(project_id).await?;
        Ok(known.and_then(|it| Some((it.id, it.foreign_id?))))
    }

    /// A password that is refused may be from an earlier key.
    async fn log_in(&self, stand_in: &StandIn) -> Result<(), Error> {
        match stand_in.keystone.session().await {
            Err(error) if error.is_service_user_refused() && !self.cloud.is_withholding() => {
                self.reset_password(stand_in).await.map_err(refused_account)?;
                stand_in.keystone.session().await.map(drop)
            }
            outcome => outcome.map(drop),
        }
    }
}

fn refused_account(error: Error) -> Error {
    error.before_sending("it refuses trefoil an account")
}
