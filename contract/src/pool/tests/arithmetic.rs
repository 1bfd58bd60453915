//! The arithmetic of scaling and rolling.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::pool::roll::{Candidate, Limits, hold, next};

/// One member for each word: its name, and then `o` if outdated, `u` if unavailable, `m` if marked.
/// The name's first letter is its zone.
fn members(words: &str) -> Vec<Candidate> {
    let member = |word: &str| {
        let (name, flags) = word.split_at(2);
        Candidate {
            name: name.into(),
            zone: name[..1].into(),
            is_outdated: flags.contains('o'),
            is_available: !flags.contains('u'),
            is_marked: flags.contains('m'),
        }
    };
    words.split_whitespace().map(member).collect()
}

#[track_caller]
fn check(words: &str, [replicas, surge, unavailable]: [u32; 3], size: u32, retire: &str) {
    let next = next(
        &members(words),
        Limits {
            replicas,
            surge,
            unavailable,
        },
    );
    assert_eq!((next.size, next.retire.join(" ")), (size, retire.into()));
}

#[test]
fn scaling_down_takes_the_marked_then_the_unavailable_then_from_the_fullest_zone() {
    check("", [3, 1, 0], 3, "");
    check("a1 b1", [2, 1, 0], 2, "");
    check("a1 a2 b1u c1m", [3, 1, 0], 3, "c1");
    check("a1 a2 b1u c1m", [1, 1, 0], 1, "c1 b1 a2");
    check("a1 b1 b2 b3 c1 c2", [3, 1, 0], 3, "b3 b2 c2");
    check("a1 b1o", [0, 1, 0], 0, "a1 b1");
}

#[test]
fn a_roll_surges_waits_for_new_members_and_ends_with_no_member_too_many() {
    check("a1o b1o", [2, 1, 0], 3, "");
    check("a1o b1o c1u", [2, 1, 0], 3, "");
    check("a1o b1o c1", [2, 1, 0], 3, "a1");
    check("b1o c1 a2", [2, 1, 0], 2, "b1");
    check("a1o b1o", [2, 0, 1], 2, "a1");
    check("a1o", [1, 5, 0], 2, "");
    check("a1o b1ou c1", [2, 1, 0], 3, "b1");
    // One that is marked goes first, even if it is new.
    check("a1om b1ou c1", [2, 1, 0], 3, "a1");
    check("a1o b1o c1m c2", [3, 1, 0], 4, "c1");
    check("a1o b1o c1m c2", [2, 1, 0], 3, "c1 a1");
}

#[test]
fn a_roll_that_is_held_keeps_its_surge_and_the_pool_still_scales() {
    for (words, replicas, size_now, size, retire) in [
        ("a1o b1o c1u", 2, 3, 3, vec![]),
        ("a1o b1o", 2, 2, 2, vec![]),
        ("a1o b1o", 4, 2, 4, vec![]),
        ("a1o b1o c1u", 1, 3, 2, vec!["c1"]),
        ("a1 b1 c1u", 2, 3, 2, vec!["c1"]),
    ] {
        let limits = Limits {
            replicas,
            surge: 1,
            unavailable: 1,
        };
        let next = hold(&members(words), limits, size_now);
        assert_eq!(next.size, size, "{words}");
        assert_eq!(next.retire, retire, "{words}");
    }
}

#[test]
fn any_roll_keeps_within_its_limits_and_ends_having_launched_no_member_in_vain() {
    for seed in 0..2000 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let surge = rng.random_range(0..4);
        let limits = Limits {
            replicas: rng.random_range(0..8),
            surge,
            unavailable: rng.random_range(u32::from(surge == 0)..4),
        };
        let replicas = limits.replicas as usize;
        let mut pool: Vec<_> = (0..replicas)
            .map(|number| Candidate {
                name: format!("old{number}"),
                is_outdated: true,
                is_available: rng.random_bool(0.8),
                ..Candidate::default()
            })
            .collect();
        let available = |pool: &[Candidate]| pool.iter().filter(|it| it.is_available).count();
        let mut launched = 0;
        for _ in 0..200 {
            let next = next(&pool, limits);
            let least = available(&pool).min(replicas.saturating_sub(limits.unavailable as usize));
            pool.retain(|it| !next.retire.contains(&it.name));
            assert!(available(&pool) >= least, "seed {seed}");
            assert!(next.size <= limits.replicas + limits.surge, "seed {seed}");
            while pool.len() < next.size as usize {
                launched += 1;
                pool.push(Candidate {
                    name: format!("new{launched}"),
                    ..Candidate::default()
                });
            }
            for new in pool.iter_mut().filter(|it| !it.is_outdated) {
                new.is_available |= rng.random_bool(0.4);
            }
        }
        assert!(pool.iter().all(|it| !it.is_outdated), "seed {seed}");
        assert_eq!((pool.len(), launched), (replicas, replicas), "seed {seed}");
    }
}
