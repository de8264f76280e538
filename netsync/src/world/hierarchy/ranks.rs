//! Finds rising numbers for a list, of which as many as possible are those that it had.

/// New ranks are this far apart, which leaves room for later ones between them.
const SPACING: i64 = 256;

/// Returns a rank for each of the `old` ones, some of which may be missing or out of order.
pub(super) fn rerank(old: &[Option<i64>]) -> Vec<i64> {
    let mut ranks = Vec::with_capacity(old.len());
    for (position, rank) in longest_rise(old) {
        let count = (position - ranks.len()) as i64;
        let (before, step) = match ranks.last() {
            Some(&last) => (last, (rank - last) / (count + 1)),
            None => (rank - SPACING * (count + 1), SPACING),
        };
        // Without room before it, this one is ranked anew too. A longer run asks for wider steps, or
        // each further entry at that place would have it all ranked again.
        if step >= count.isqrt().max(1) || ranks.is_empty() {
            ranks.extend((1..=count).map(|steps| before + steps * step));
            ranks.push(rank);
        }
    }
    let step = SPACING.max((old.len() - ranks.len()).isqrt() as i64);
    while ranks.len() < old.len() {
        ranks.push(ranks.last().map_or(0, |last| last + step));
    }
    ranks
}

/// The positions and values of a longest rising subsequence.
fn longest_rise(values: &[Option<i64>]) -> Vec<(usize, i64)> {
    // For each length, the entry with the lowest value that ends a subsequence so long.
    let mut ends: Vec<(usize, i64)> = Vec::new();
    let mut predecessors = vec![None; values.len()];
    for (position, value) in values.iter().enumerate() {
        let Some(value) = *value else { continue };
        let length = match ends.last() {
            Some(&(_, highest)) if highest < value => ends.len(),
            _ => ends.partition_point(|&(_, end)| end < value),
        };
        predecessors[position] = length.checked_sub(1).map(|shorter| ends[shorter]);
        match ends.get_mut(length) {
            Some(end) => *end = (position, value),
            None => ends.push((position, value)),
        }
    }
    let mut rise: Vec<_> =
        std::iter::successors(ends.last().copied(), |&(position, _)| predecessors[position])
            .collect();
    rise.reverse();
    rise
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_insertions_at_one_place_change_few_ranks_each() {
        let mut ranks = rerank(&[None; 500]);
        let mut changed = 0;
        for _ in 0..1000 {
            let mut old: Vec<_> = ranks.into_iter().map(Some).collect();
            old.insert(1, None);
            ranks = rerank(&old);
            changed += old.iter().zip(&ranks).filter(|&(&old, &new)| old != Some(new)).count();
        }
        assert!(changed < 20_000, "{changed} ranks have changed");
    }

    #[test]
    fn ranks_always_rise_and_an_edit_changes_few_on_average() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut ranks = rerank(&[None; 300]);
        let mut changed = 0;
        for round in 0..1000 {
            let mut old: Vec<_> = ranks.into_iter().map(Some).collect();
            let taken = old.remove(rng.usize(..old.len())).filter(|_| rng.bool());
            old.insert([0, 150, rng.usize(..300)][round % 3], taken);
            ranks = rerank(&old);
            assert!(ranks.len() == 300 && ranks.is_sorted_by(|a, b| a < b));
            changed += old.iter().zip(&ranks).filter(|&(&old, &new)| old != Some(new)).count();
        }
        assert!(changed < 10_000, "{changed} ranks have changed");
    }
}
