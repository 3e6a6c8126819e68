//! How the workers are shared among pods and projects.

use trefoil_store::job::Busy;
use trefoil_store::value::PodId;

/// The project and the pod of each run that has a worker.
#[derive(Clone)]
pub(super) struct Load {
    workers: usize,
    runs: Vec<(String, PodId)>,
}

/// The most workers of one pod, of one project, and of one project in one pod.
#[derive(Clone, Copy)]
pub(super) struct Shares([usize; 3]);

impl Load {
    pub(super) fn new(workers: usize) -> Self {
        Self { workers, runs: Vec::new() }
    }

    pub(super) fn add(&mut self, project: &str, pod: PodId) {
        self.runs.push((project.into(), pod));
    }

    pub(super) fn remove(&mut self, run: &(String, PodId)) {
        self.runs.iter().position(|it| it == run).map(|at| self.runs.swap_remove(at));
    }

    /// The shares, and how many jobs to look for. No pod has to do without a worker, however many
    /// others hang.
    pub(super) fn offer(&self) -> (Shares, usize) {
        let half = self.workers.div_ceil(2);
        match self.workers.saturating_sub(self.runs.len()) {
            0 => (Shares([1, usize::MAX, 1]), self.workers),
            // A project that has filled its part of two hanging pods still gets on in a third.
            free => (Shares([half, half + half.div_ceil(2), half.div_ceil(2)]), free),
        }
    }

    pub(super) fn has_room(&self, shares: Shares, project: &str, pod: PodId) -> bool {
        self.fullness(shares, project, pod) == [false; 3]
    }

    pub(super) fn busy(&self, shares: Shares) -> Busy {
        let (mut busy, mut runs) = (Busy::default(), self.runs.clone());
        runs.sort();
        runs.dedup();
        for (project, pod) in runs {
            match self.fullness(shares, &project, pod) {
                [true, ..] => busy.pods.push(pod),
                [_, _, true] => busy.projects_in_pods.push((project.clone(), pod)),
                _ => {}
            }
            if self.fullness(shares, &project, pod)[1] {
                busy.projects.push(project);
            }
        }
        busy
    }

    /// Which of the shares are used up. Trefoil's own jobs count only for their pod.
    fn fullness(&self, Shares(most): Shares, project: &str, pod: PodId) -> [bool; 3] {
        let of_pod = self.runs.iter().filter(|run| run.1 == pod).count();
        let own = || self.runs.iter().filter(|run| run.0 == project && !project.is_empty());
        let taken = [of_pod, own().count(), own().filter(|run| run.1 == pod).count()];
        [0, 1, 2].map(|at| taken[at] >= most[at])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many workers a project's endless backlog in a pod gets.
    fn fill(load: &mut Load, project: &str, pod: PodId) -> usize {
        let before = load.runs.len();
        while load.has_room(load.offer().0, project, pod) {
            load.add(project, pod);
        }
        load.runs.len() - before
    }

    #[test]
    fn no_project_takes_all_of_a_pods_workers_or_all_pods() {
        let (mut load, pods) = (Load::new(16), [(); 5].map(|()| PodId::random()));
        assert_eq!(pods.map(|pod| fill(&mut load, "noisy", pod)), [4, 4, 4, 0, 0]);
        assert_eq!(load.busy(load.offer().0).projects[0], "noisy");
        assert_eq!(fill(&mut load, "quiet", pods[0]), 4);
        // All are taken now, and a pod that has none still gets one.
        assert_eq!(pods.map(|pod| fill(&mut load, "third", pod)), [0, 0, 0, 1, 1]);
    }
}
