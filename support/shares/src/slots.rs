use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::Usage;

/// A semaphore of which no project holds more than its share.
///
/// A task queues for its project's share first. So however many of one project's tasks wait, no
/// more than a share of them is ahead of another project's.
pub struct Slots {
    all: Arc<Semaphore>,
    share: usize,
    projects: Mutex<HashMap<Arc<str>, Weak<Semaphore>>>,
}

/// Dropping it gives it back.
pub struct Slot {
    _own: Option<OwnedSemaphorePermit>,
    _common: OwnedSemaphorePermit,
}

impl Slots {
    pub fn new(total: usize, share: usize) -> Self {
        let all = Arc::new(Semaphore::new(total.clamp(1, Semaphore::MAX_PERMITS)));
        Self { all, share: share.max(1), projects: Mutex::default() }
    }

    /// One project can have half of them.
    pub fn halved(total: usize) -> Self {
        Self::new(total, total / 2)
    }

    /// Only each project's number is limited.
    pub fn each(share: usize) -> Self {
        Self::new(usize::MAX, share)
    }

    pub async fn take(&self) -> Slot {
        self.take_many(1).await
    }

    /// `count` must be within a share.
    pub async fn take_many(&self, count: u32) -> Slot {
        let take = async |from: Arc<Semaphore>| {
            from.acquire_many_owned(count).await.expect("nobody closes it")
        };
        let own = match self.own() {
            Some(own) => Some(take(own).await),
            None => None,
        };
        Slot { _own: own, _common: take(self.all.clone()).await }
    }

    /// `None` if it would have to wait.
    pub fn try_take(&self) -> Option<Slot> {
        let own = self.own().map(Semaphore::try_acquire_owned).transpose().ok()?;
        Some(Slot { _own: own, _common: self.all.clone().try_acquire_owned().ok()? })
    }

    /// Whether the current project holds its whole share.
    pub fn is_share_used(&self) -> bool {
        self.own().is_some_and(|own| own.available_permits() == 0)
    }

    /// Whether the current project holds no more than one.
    pub fn is_alone(&self) -> bool {
        self.own().is_none_or(|own| own.available_permits() + 1 >= self.share)
    }

    fn own(&self) -> Option<Arc<Semaphore>> {
        let (project, mut projects) = (Usage::current()?.project, self.projects.lock());
        if let Some(own) = projects.get(&project).and_then(Weak::upgrade) {
            return Some(own);
        }
        // Before the map would grow, it forgets the projects that neither hold nor wait.
        if projects.len() == projects.capacity() {
            projects.retain(|_, own| own.strong_count() > 0);
        }
        let own = Arc::new(Semaphore::new(self.share));
        projects.insert(project, Arc::downgrade(&own));
        Some(own)
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn take(slots: &Slots, project: &str) -> Option<Slot> {
        Usage::of(project).scope(slots.take()).now_or_never()
    }

    #[test]
    fn a_project_at_its_share_leaves_the_rest_to_others() {
        let slots = Slots::halved(4);
        let held = ["noisy", "noisy", "noisy", "quiet"].map(|project| take(&slots, project));
        assert_eq!(held.each_ref().map(Option::is_some), [true, true, false, true]);

        let last = slots.take().now_or_never();
        assert!(last.is_some() && take(&slots, "third").is_none());
        drop(held);
        assert!(take(&slots, "noisy").is_some());
    }

    #[test]
    fn projects_that_have_left_are_forgotten() {
        let slots = Slots::each(1);
        (0..10_000).for_each(|number| drop(take(&slots, &number.to_string())));
        assert!(slots.projects.lock().len() < 10);
    }
}
