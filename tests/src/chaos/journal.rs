//! What the tenants have asked for and been told.
//!
//! A request that fails may still make something, whose id nobody learns. So every resource is
//! created with a *label* in its name or description, and is known by that.

use std::cell::{Cell, Ref, RefCell};

use serde_json::Value;

use super::client::Verdict;

/// The attribute that is true of whatever exists.
pub(super) const EXISTS: &str = "exists";

/// One attribute that a request sets.
#[derive(Clone, Debug)]
pub(super) struct Change {
    pub(super) label: String,
    pub(super) attribute: String,
    /// Null clears it.
    pub(super) value: Value,
    /// Labels. When one of them goes, the attribute is cleared without anybody's asking.
    pub(super) needs: Vec<String>,
    /// A label and an attribute, any later change of which may clear this one.
    pub(super) rests_on: Option<(String, &'static str)>,
}

#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub(super) change: Change,
    pub(super) verdict: Verdict,
    pub(super) sent: u64,
    pub(super) answered: u64,
}

#[derive(Default)]
pub(super) struct Journal {
    clock: Cell<u64>,
    entries: RefCell<Vec<Entry>>,
    internal_errors: RefCell<Vec<String>>,
}

impl Change {
    pub(super) fn new(label: &str, attribute: &str, value: impl Into<Value>) -> Self {
        Self {
            label: label.into(),
            attribute: attribute.into(),
            value: value.into(),
            needs: vec![],
            rests_on: None,
        }
    }

    pub(super) fn needing(mut self, label: &str) -> Self {
        self.needs.push(label.into());
        self
    }

    pub(super) fn resting_on(self, label: &str, attribute: &'static str) -> Self {
        Self { rests_on: Some((label.into(), attribute)), ..self.needing(label) }
    }
}

impl Journal {
    /// A number above all earlier ones.
    pub(super) fn tick(&self) -> u64 {
        self.clock.set(self.clock.get() + 1);
        self.clock.get()
    }

    pub(super) fn record(&self, sent: u64, verdict: Verdict, changes: Vec<Change>) {
        let answered = self.tick();
        let entries = changes.into_iter().map(|change| Entry { change, verdict, sent, answered });
        self.entries.borrow_mut().extend(entries);
    }

    pub(super) fn entries(&self) -> Ref<'_, Vec<Entry>> {
        self.entries.borrow()
    }

    pub(super) fn internal_error(&self, request: &str) {
        self.internal_errors.borrow_mut().push(request.into());
    }

    pub(super) fn internal_errors(&self) -> Vec<String> {
        self.internal_errors.borrow().clone()
    }
}

/// A name is the label, and after a renaming the label, a dash and more. What trefoil has made by
/// itself goes by its id.
pub(super) fn label(resource: &Value) -> &str {
    let texts = ["name", "description"].into_iter().filter_map(|field| resource[field].as_str());
    let own = texts.filter(|text| text.starts_with('#')).find_map(|text| text.split('-').next());
    own.or(resource["id"].as_str()).unwrap_or_default()
}
