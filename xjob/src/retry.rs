//! How long a failed job rests. This is the only user of the `backoff` crate.

use std::time::Duration;

use backoff::ExponentialBackoffBuilder;
use backoff::backoff::Backoff;

const FIRST: Duration = Duration::from_millis(500);
const LONGEST: Duration = Duration::from_secs(30);
const JITTER: f64 = 0.3;

/// Doubles with each of the `earlier_failures`. Jitter keeps a pod's jobs from coming back at once.
pub(crate) fn delay(earlier_failures: i64) -> Duration {
    let mut delays = ExponentialBackoffBuilder::new()
        .with_initial_interval(FIRST)
        .with_multiplier(2.0)
        .with_randomization_factor(JITTER)
        .with_max_interval(LONGEST)
        .with_max_elapsed_time(None)
        .build();
    let steps = earlier_failures.clamp(0, 16) as usize;
    std::iter::from_fn(|| delays.next_backoff()).nth(steps).unwrap_or(LONGEST)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_up_to_a_limit_and_differ() {
        for (failures, middle) in [(0, FIRST), (3, FIRST * 8), (i64::MAX, LONGEST)] {
            let delays: Vec<_> = (0..20).map(|_| delay(failures)).collect();
            let range = middle.mul_f64(0.99 - JITTER)..=middle.mul_f64(1.01 + JITTER);
            assert!(delays.iter().all(|delay| range.contains(delay)), "{delays:?}");
            assert!(delays.iter().any(|delay| *delay != delays[0]));
        }
    }
}
