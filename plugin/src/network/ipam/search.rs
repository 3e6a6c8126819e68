//! The search for a free number, without I/O.
//!
//! Only taken numbers are stored, so a pool costs nothing however large it is. The search asks for
//! one page of the numbers taken from some point on, and the first gap in it is the answer. Since
//! it starts where the last search ended, the first page nearly always has a gap.

use std::collections::{BTreeSet, VecDeque};

const FIRST_PAGE: u64 = 8;
const LARGEST_PAGE: u64 = 4096;

/// Both ends belong to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Span {
    pub(crate) first: u128,
    pub(crate) last: u128,
}

pub(crate) struct Search {
    unexplored: VecDeque<Span>,
    ascends: bool,
    page: u64,
}

impl Search {
    /// Looks from `start` to the end of `spans`, and then from their beginning.
    pub(crate) fn upward(spans: &[Span], start: u128) -> Self {
        let mut spans = spans.to_vec();
        spans.sort();
        let ahead = spans.iter().filter(|span| span.last >= start);
        let ahead = ahead.map(|span| Span { first: span.first.max(start), ..*span });
        let behind = spans.iter().filter(|span| span.first < start);
        let behind = behind.map(|span| Span { last: span.last.min(start - 1), ..*span });
        Self { unexplored: ahead.chain(behind).collect(), ascends: true, page: FIRST_PAGE }
    }

    /// As [`Self::upward`], leaving the half of `spans` that follows `start` for last.
    pub(crate) fn far_from(spans: &[Span], start: u128) -> Self {
        let search = Self::upward(spans, start);
        let halves = search.unexplored.iter().map(|span| (span.last - span.first).div_ceil(2));
        let mut skipped: u128 = halves.sum();
        for span in &search.unexplored {
            match skipped.checked_sub((span.last - span.first).saturating_add(1)) {
                Some(rest) => skipped = rest,
                None => return Self::upward(spans, span.first + skipped),
            }
        }
        search
    }

    /// Looks from the highest number down.
    pub(crate) fn downward(spans: &[Span]) -> Self {
        let mut spans = spans.to_vec();
        spans.sort_by(|a, b| b.cmp(a));
        Self { unexplored: spans.into(), ascends: false, page: FIRST_PAGE }
    }

    /// Counts `numbers` as taken, whatever the answers say.
    pub(crate) fn leave_out(&mut self, numbers: impl IntoIterator<Item = u128>) {
        let numbers = BTreeSet::from_iter(numbers);
        for Span { first, last } in std::mem::take(&mut self.unexplored) {
            let (mut parts, mut start) = (Vec::new(), Some(first));
            for &number in numbers.range(first..).take_while(|&&it| it <= last) {
                parts.extend(
                    start.filter(|&it| it < number).map(|first| Span { first, last: number - 1 }),
                );
                start = (number < last).then(|| number + 1);
            }
            parts.extend(start.map(|first| Span { first, last }));
            if !self.ascends {
                parts.reverse();
            }
            self.unexplored.extend(parts);
        }
    }

    /// The span whose taken numbers are wanted next. `None` means that nothing is free.
    pub(crate) fn next_question(&self) -> Option<Span> {
        self.unexplored.front().copied()
    }

    pub(crate) fn ascends(&self) -> bool {
        self.ascends
    }

    /// How many taken numbers to answer with, if there are so many.
    pub(crate) fn page(&self) -> u64 {
        self.page
    }

    /// Takes the first page of taken numbers in the direction of the search.
    pub(crate) fn answer(&mut self, taken: impl IntoIterator<Item = u128>) -> Option<u128> {
        let span = self.unexplored.pop_front()?;
        let (mut candidate, end) =
            if self.ascends { (span.first, span.last) } else { (span.last, span.first) };
        let mut seen = 0;
        for number in taken {
            if number != candidate {
                return Some(candidate);
            }
            if candidate == end {
                return None;
            }
            candidate = if self.ascends { candidate + 1 } else { candidate - 1 };
            seen += 1;
        }
        if seen < self.page {
            return Some(candidate);
        }
        self.unexplored.push_front(Span { first: candidate.min(end), last: candidate.max(end) });
        self.page = LARGEST_PAGE.min(self.page * 8);
        None
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    /// The number found, and how many taken ones had to be read.
    fn run(mut search: Search, taken: &BTreeSet<u128>) -> (Option<u128>, usize) {
        let mut read = 0;
        while let Some(span) = search.next_question() {
            let (within, size) = (taken.range(span.first..=span.last), search.page() as usize);
            let page: Vec<_> = match search.ascends() {
                true => within.take(size).copied().collect(),
                false => within.rev().take(size).copied().collect(),
            };
            read += page.len();
            if let Some(free) = search.answer(page) {
                return (Some(free), read);
            }
        }
        (None, read)
    }

    proptest! {
        #[test]
        fn the_nearest_free_number_is_found(
            ends in prop::collection::btree_set(0..200u128, 0..7),
            free in prop::collection::btree_set(0..200u128, 0..5),
            start in 0..220u128,
            base in prop::sample::select(vec![0, u128::MAX - 220]),
        ) {
            let ends: Vec<_> = ends.into_iter().map(|end| base + end).collect();
            let spans = ends.chunks(2).map(|pair| Span { first: pair[0], last: pair[pair.len() - 1] });
            let spans: Vec<_> = spans.rev().collect();
            let taken: BTreeSet<_> = (0..200).filter(|n| !free.contains(n)).map(|n| base + n).collect();
            let free = spans.iter().flat_map(|span| span.first..=span.last);
            let free: BTreeSet<_> = free.filter(|number| !taken.contains(number)).collect();

            let next = free.range(base + start..).next().or(free.first()).copied();
            prop_assert_eq!(run(Search::upward(&spans, base + start), &taken).0, next);
            prop_assert_eq!(run(Search::downward(&spans), &taken).0, free.last().copied());
        }
    }

    #[test]
    fn a_huge_pool_costs_no_more_than_a_small_one() {
        let cost = |bits: u32| {
            let spans = [Span { first: 1, last: (1 << bits) - 2 }];
            let (mut taken, mut read, mut last) = (BTreeSet::new(), 0, 0);
            for _ in 0..250 {
                let (free, rows) = run(Search::upward(&spans, last + 1), &taken);
                (last, read) = (free.unwrap(), read + rows);
                assert!(taken.insert(last));
            }
            read
        };
        assert_eq!([cost(8), cost(24), cost(64)], [0; 3]);
    }

    #[test]
    fn a_search_far_from_a_number_starts_half_way_round() {
        let spans = [Span { first: 0, last: 9 }, Span { first: 100, last: 129 }];
        let found = |start| run(Search::far_from(&spans, start), &BTreeSet::new()).0;
        assert_eq!([0, 50, 120].map(found), [110, 120, 100].map(Some));
    }

    #[test]
    fn what_is_left_out_is_not_searched() {
        let span = |first, last| Span { first, last };
        let mut search = Search::downward(&[span(0, 9), span(20, 21)]);
        search.leave_out([0, 4, 5, 9, 15, 20, 21]);
        assert_eq!(search.unexplored, [span(6, 8), span(1, 3)]);
    }
}
