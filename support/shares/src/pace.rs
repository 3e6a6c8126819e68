use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

/// The unused allowance that a client can save up.
const SAVINGS: Duration = Duration::from_millis(100);
/// One costly request must not shut its client out for long.
const LONGEST_DEBT: Duration = Duration::from_secs(5);
/// A flood is in debt and out of it by turns, and must not be taken for modest in between.
const MEMORY: Duration = Duration::from_secs(2);

/// Spaces out one client's requests, so that they take no more than `allowance` seconds a second.
///
/// What a request takes is known only at its end. So it is booked at what the latest ones have
/// taken, and the difference is settled afterwards.
pub struct Pace {
    allowance: f64,
    queue: tokio::sync::Mutex<()>,
    account: Mutex<Account>,
}

struct Account {
    /// When all that has been booked is paid for.
    clear_at: Instant,
    usual: Duration,
    /// When the latest wait for a turn has ended, or will.
    waited_until: Option<Instant>,
}

impl Pace {
    pub fn new(allowance: f64) -> Self {
        let account =
            Account { clear_at: Instant::now(), usual: Duration::ZERO, waited_until: None };
        Self { allowance, queue: Default::default(), account: account.into() }
    }

    /// What the latest requests have taken each.
    pub fn usual(&self) -> Duration {
        self.account.lock().usual
    }

    /// Whether the client has taken more than its allowance, so that a request has waited of late.
    pub fn is_overdrawn(&self) -> bool {
        self.account.lock().waited_until.is_some_and(|end| end.elapsed() < MEMORY)
    }

    /// Waits for a request's turn, and returns what it is booked at.
    pub async fn turn(&self) -> Duration {
        let _first = self.queue.lock().await;
        loop {
            let (now, clear_at) = (Instant::now(), self.account.lock().clear_at);
            if clear_at <= now + SAVINGS {
                let mut account = self.account.lock();
                account.clear_at =
                    account.clear_at.max(now) + account.usual.div_f64(self.allowance);
                return account.usual;
            }
            self.account.lock().waited_until = Some(clear_at - SAVINGS);
            sleep_until(clear_at - SAVINGS).await;
        }
    }

    /// `booked` is `None` for a request that has not waited for a turn, and so owes nothing.
    pub fn settle(&self, booked: Option<Duration>, spent: Duration) {
        let mut account = self.account.lock();
        account.usual = (account.usual * 3 + spent) / 4;
        if let Some(booked) = booked {
            let [booked, spent] = [booked, spent].map(|time| time.div_f64(self.allowance));
            account.clear_at =
                (account.clear_at + spent - booked).min(Instant::now() + LONGEST_DEBT);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use tokio::time::{sleep, timeout};

    use super::*;

    /// The seconds that `clients` get in a minute, if each request takes `cost`.
    async fn spent_by(clients: usize, cost: Duration) -> u64 {
        let (pace, spent) = (Pace::new(0.5), Mutex::new(Duration::ZERO));
        let client = async || {
            loop {
                let booked = pace.turn().await;
                sleep(cost).await;
                pace.settle(Some(booked), cost);
                *spent.lock() += cost;
            }
        };
        _ = timeout(Duration::from_secs(60), join_all((0..clients).map(|_| client()))).await;
        spent.into_inner().as_secs()
    }

    #[tokio::test(start_paused = true)]
    async fn a_client_is_overdrawn_for_a_while_after_it_has_had_to_wait() {
        let (pace, cost) = (Pace::new(0.5), Duration::from_secs(1));
        pace.settle(Some(pace.turn().await), cost);
        assert!(!pace.is_overdrawn());

        pace.settle(Some(pace.turn().await), Duration::ZERO);
        sleep(MEMORY / 2).await;
        assert!(pace.is_overdrawn());
        sleep(MEMORY).await;
        assert!(!pace.is_overdrawn());
    }

    #[tokio::test(start_paused = true)]
    async fn a_client_gets_its_allowance_however_it_spends_it() {
        for (clients, millis) in [(1, 2), (200, 2), (1, 500), (10, 100)] {
            let spent = spent_by(clients, Duration::from_millis(millis)).await;
            assert!((28..=32).contains(&spent), "{clients} of {millis} ms got {spent} s");
        }
    }
}
