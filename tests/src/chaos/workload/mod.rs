//! Tenants that do whatever comes to mind, and write down what they were told.

mod compute;
mod extensions;
mod network;
mod routed;
mod teardown;

use std::cell::RefCell;
use std::rc::Rc;

use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use reqwest::Method;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::client::{Answer, CINDER, Client, NEUTRON, NOVA, Verdict};
use super::journal::{Change, EXISTS};
use super::world::{PODS, World};
use crate::harness::{envelope, id};
pub(super) use routed::is_routed;
pub(super) use teardown::delete_everything;

/// What a project's users believe that it has. It may be gone by the time they use it.
pub(super) struct Project {
    name: &'static str,
    public: String,
    things: RefCell<Vec<Thing>>,
    /// The networks that any project has shared with all. It may have stopped since.
    shared: Rc<RefCell<Vec<Thing>>>,
}

#[derive(Clone)]
pub(super) struct Thing {
    collection: &'static str,
    id: String,
    label: String,
    /// As it was created.
    body: Value,
}

pub(super) struct Tenant<'a> {
    world: &'a World,
    project: &'a Project,
    client: Client<'a>,
    rng: StdRng,
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Network,
    Subnet,
    Port,
    Group,
    Rule,
    Router,
    FloatingIp,
    Boot,
    Volume,
    Rename,
    Share,
    ChangeSubnet,
    ChangeGroups,
    ChangeAddress,
    Bind,
    AddToRouter,
    RemoveFromRouter,
    SetGateway,
    Associate,
    AttachInterface,
    DetachInterface,
    AttachVolume,
    DetachVolume,
    Move,
    Limit,
    Trunk,
    Subport,
    Forward,
    Name,
    Delete,
}

/// Steps that need much are seldom possible, and make up for it when they are.
const WEIGHTS: [(Step, u32); 30] = [
    (Step::Network, 2),
    (Step::Subnet, 2),
    (Step::Port, 5),
    (Step::Group, 2),
    (Step::Rule, 5),
    (Step::Router, 1),
    (Step::FloatingIp, 3),
    (Step::Boot, 12),
    (Step::Volume, 2),
    (Step::Rename, 3),
    (Step::Share, 2),
    (Step::ChangeSubnet, 1),
    (Step::ChangeGroups, 4),
    (Step::ChangeAddress, 4),
    (Step::Bind, 5),
    (Step::AddToRouter, 6),
    (Step::RemoveFromRouter, 3),
    (Step::SetGateway, 2),
    (Step::Associate, 8),
    (Step::AttachInterface, 8),
    (Step::DetachInterface, 8),
    (Step::AttachVolume, 8),
    (Step::DetachVolume, 4),
    (Step::Move, 8),
    (Step::Limit, 4),
    (Step::Name, 3),
    (Step::Trunk, 3),
    (Step::Subport, 8),
    (Step::Forward, 8),
    (Step::Delete, 10),
];

impl Project {
    pub(super) fn new(name: &'static str, public: &str, shared: Rc<RefCell<Vec<Thing>>>) -> Self {
        Self { name, public: public.into(), things: RefCell::default(), shared }
    }
}

impl<'a> Tenant<'a> {
    pub(super) fn new(world: &'a World, project: &'a Project, rng: StdRng) -> Self {
        Self { world, project, client: Client::new(world, project.name), rng }
    }

    pub(super) async fn work(mut self, steps: usize, stop: &CancellationToken) {
        // Most steps need a network and a server.
        self.create_network().await;
        self.count(Step::Boot).await;
        let mut taken = 0;
        while taken < steps && !stop.is_cancelled() {
            let step = WEIGHTS.choose_weighted(&mut self.rng, |it| it.1).unwrap().0;
            taken += self.count(step).await;
        }
    }

    /// Takes the step if it can, and returns how many steps that was.
    async fn count(&mut self, step: Step) -> usize {
        let Some(verdict) = Box::pin(self.take(step)).await else { return 0 };
        self.world.log.count(format!("request {verdict:?}"));
        if verdict == Verdict::Acknowledged {
            self.world.log.count(format!("step {step:?}"));
        }
        1
    }

    /// `None` if the project lacks what the step needs.
    async fn take(&mut self, step: Step) -> Option<Verdict> {
        match step {
            Step::Network => self.create_network().await,
            Step::Subnet => self.add_subnet().await,
            Step::Port => self.create_port().await,
            Step::Group => self.create_group().await,
            Step::Rule => self.create_rule().await,
            Step::Router => self.create_router().await,
            Step::FloatingIp => self.create_floating_ip().await,
            Step::Boot => self.boot().await,
            Step::Volume => self.create_volume().await,
            Step::Rename => self.rename().await,
            Step::Share => self.share().await,
            Step::ChangeSubnet => self.change_subnet().await,
            Step::ChangeGroups => self.change_groups().await,
            Step::ChangeAddress => self.change_address().await,
            Step::Bind => self.bind().await,
            Step::AddToRouter => self.route(true).await,
            Step::RemoveFromRouter => self.route(false).await,
            Step::SetGateway => self.set_gateway().await,
            Step::Associate => self.associate().await,
            Step::AttachInterface => self.attach_interface().await,
            Step::DetachInterface => self.detach_interface().await,
            Step::AttachVolume => self.attach_volume().await,
            Step::DetachVolume => self.detach_volume().await,
            Step::Move => self.move_elsewhere().await,
            Step::Limit => self.limit().await,
            Step::Trunk => self.create_trunk().await,
            Step::Subport => self.change_subport().await,
            Step::Forward => self.forward().await,
            Step::Name => self.name_port().await,
            Step::Delete => self.delete().await,
        }
    }

    async fn rename(&mut self) -> Option<Verdict> {
        let is_named = |it: &Thing| it.body["name"].as_str().is_some_and(|own| own == it.label);
        let thing = self.pick_if(is_named)?;
        let name = format!("{}-{}", thing.label, self.world.journal.tick());
        self.update(&thing, json!({"name": name}), Change::new(&thing.label, "name", name)).await
    }

    async fn delete(&mut self) -> Option<Verdict> {
        let thing = self.pick_if(|_| true)?;
        let gone = vec![Change::new(&thing.label, EXISTS, Value::Null)];
        let answer = self.ask(Method::DELETE, &thing.path(), Value::Null, gone).await;
        if matches!(answer.status, Some(200..300 | 404)) {
            self.project.things.borrow_mut().retain(|other| other.id != thing.id);
        }
        Some(answer.verdict())
    }

    async fn ask(&self, method: Method, path: &str, body: Value, changes: Vec<Change>) -> Answer {
        let sent = self.world.journal.tick();
        let answer = self.client.send(method, path, &body).await;
        self.world.journal.record(sent, answer.verdict(), changes);
        answer
    }

    /// The new resource goes when one of its `parents` does.
    async fn create(
        &self,
        collection: &'static str,
        mut body: Value,
        parents: &[&Thing],
        also: impl FnOnce(&str) -> Vec<Change>,
    ) -> (Verdict, Option<Thing>) {
        let label = format!("#{}", self.world.journal.tick());
        let is_named = !matches!(collection, "security-group-rules" | "floatingips");
        body[if is_named { "name" } else { "description" }] = json!(label);
        let exists = Change::new(&label, EXISTS, true);
        let mut changes = also(&label);
        changes.push(parents.iter().fold(exists, |change, parent| change.needing(&parent.label)));
        changes.extend(is_named.then(|| Change::new(&label, "name", label.as_str())));

        let request = json!({ envelope(collection): body });
        let answer = self.ask(Method::POST, &path(collection), request, changes).await;
        let thing = (answer.verdict() == Verdict::Acknowledged).then(|| {
            body.as_object_mut().unwrap().extend(answer.content().as_object().unwrap().clone());
            Thing { collection, id: id(&body).into(), label, body }
        });
        self.project.things.borrow_mut().extend(thing.clone());
        (answer.verdict(), thing)
    }

    async fn update(&self, thing: &Thing, attributes: Value, change: Change) -> Option<Verdict> {
        let body = json!({ envelope(thing.collection): attributes });
        Some(self.ask(Method::PUT, &thing.path(), body, vec![change]).await.verdict())
    }

    fn pick(&mut self, collection: &str) -> Option<Thing> {
        self.pick_if(|thing| thing.collection == collection)
    }

    fn pick_if(&mut self, fits: impl Fn(&Thing) -> bool) -> Option<Thing> {
        let things = self.project.things.borrow();
        let fitting: Vec<_> = things.iter().filter(|thing| fits(thing)).collect();
        fitting.choose(&mut self.rng).map(|&thing| thing.clone())
    }

    fn network_with_subnet(&mut self) -> Option<Thing> {
        let shared = self.project.shared.borrow().choose(&mut self.rng).cloned();
        if shared.is_some() && self.rng.random_bool(0.4) {
            return shared;
        }
        let subnet = self.pick("subnets")?;
        self.pick_if(|thing| thing.id == subnet.body["network_id"])
    }

    fn maybe(&mut self, odds: f64, collection: &str) -> Option<Thing> {
        self.pick(collection).filter(|_| self.rng.random_bool(odds))
    }

    fn pod_number(&mut self) -> usize {
        self.rng.random_range(1..=PODS)
    }
}

impl Thing {
    /// The external network, on which tenants may have ports.
    pub(super) fn adopted(id: &str) -> Self {
        let body = json!({"availability_zone_hints": ["az1"]});
        Self { collection: "networks", id: id.into(), label: id.into(), body }
    }

    fn path(&self) -> String {
        format!("{}/{}", path(self.collection), self.id)
    }
}

fn path(collection: &str) -> String {
    let root = match collection {
        "servers" => NOVA,
        "volumes" => CINDER,
        _ => NEUTRON,
    };
    format!("{root}/{collection}")
}

fn nothing_else(_: &str) -> Vec<Change> {
    Vec::new()
}
