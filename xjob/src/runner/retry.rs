//! How long a failed job rests. This is the only user of the `backoff` crate.

use std::time::Duration;

use backoff::ExponentialBackoffBuilder;
use backoff::backoff::Backoff;

const FIRST_TICKS: u32 = 2;
const LONGEST_TICKS: u32 = 120;
const JITTER: f64 = 0.3;

/// Doubles with each of the `earlier_failures`. Jitter keeps a pod's jobs from coming back at once.
pub(super) fn delay(earlier_failures: i64, tick: Duration) -> Duration {
    let (first, longest) = (tick * FIRST_TICKS, tick * LONGEST_TICKS);
    let mut delays = ExponentialBackoffBuilder::new()
        .with_initial_interval(first)
        .with_multiplier(2.0)
        .with_randomization_factor(JITTER)
        .with_max_interval(longest)
        .with_max_elapsed_time(None)
        .build();
    let steps = earlier_failures.clamp(0, 16) as usize;
    std::iter::from_fn(|| delays.next_backoff()).nth(steps).unwrap_or(longest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_up_to_a_limit_and_differ() {
        let tick = Duration::from_millis(250);
        for (failures, middle) in [(0, tick * 2), (3, tick * 16), (i64::MAX, tick * 120)] {
            let delays: Vec<_> = (0..20).map(|_| delay(failures, tick)).collect();
            let range = middle.mul_f64(0.99 - JITTER)..=middle.mul_f64(1.01 + JITTER);
            assert!(delays.iter().all(|delay| range.contains(delay)), "{delays:?}");
            assert!(delays.iter().any(|delay| *delay != delays[0]));
        }
    }
}
