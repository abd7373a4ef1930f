use std::time::Duration;

use super::*;
use crate::limit::Sign;

const FAILED: Sign = Sign::Failed { wait: None };

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn ticket(number: u64, host: &str, caller: u64) -> Ticket {
    Ticket {
        number,
        host: host.into(),
        caller,
    }
}

/// Each letter is a request to that host, numbered from 0.
fn queue(per_host: Option<usize>, now: Instant, letters: &str) -> Hosts {
    let mut hosts = Hosts::new(per_host);
    for (number, host) in (0..).zip(letters.chars()) {
        hosts.push(now, &ticket(number, &host.to_string(), 0));
    }
    hosts
}

fn pop_all(hosts: &mut Hosts, now: Instant) -> Vec<u64> {
    std::iter::from_fn(|| hosts.pop(now, 1))
        .map(|next| next.ticket)
        .collect()
}

fn finish(hosts: &mut Hosts, now: Instant, host: &str, was_probe: bool, signal: Sign) {
    hosts.finish(
        &host.into(),
        was_probe,
        Ending {
            now,
            took: Duration::ZERO,
            number: 1,
            sign: signal,
            workers: 1,
        },
    );
}

#[test]
fn hosts_take_turns_and_the_one_with_fewest_in_flight_goes_first() {
    let now = Instant::now();
    assert_eq!(
        pop_all(&mut queue(None, now, "aaabbc"), now),
        [0, 3, 5, 1, 4, 2]
    );

    let mut hosts = queue(None, now, "aabb");
    hosts.pop(now, 1);
    hosts.pop(now, 1);
    finish(&mut hosts, now, "b", false, Sign::Worked);
    assert_eq!(pop_all(&mut hosts, now), [3, 1]);
}

#[test]
fn callers_take_turns_within_a_host_and_across_hosts() {
    let now = Instant::now();
    let mut hosts = queue(None, now, "aaa");
    hosts.push(now, &ticket(9, "a", 1));
    assert_eq!(pop_all(&mut hosts, now), [0, 9, 1, 2]);

    let mut hosts = queue(None, now, "abcde");
    hosts.pop(now, 1);
    hosts.pop(now, 1);
    hosts.push(now, &ticket(9, "z", 1));
    assert_eq!(pop_all(&mut hosts, now), [2, 9, 3, 4]);
}

#[test]
fn a_host_at_its_own_limit_waits_for_one_of_its_requests() {
    let now = Instant::now();
    let mut hosts = queue(Some(2), now, "aaa");
    assert_eq!(hosts.check_ready(now), Ok(()));
    assert_eq!(pop_all(&mut hosts, now), [0, 1]);
    assert_eq!(hosts.check_ready(now), Err(Wait::ForChange));
    finish(&mut hosts, now, "a", false, Sign::Unknown);
    assert_eq!(pop_all(&mut hosts, now), [2]);
}

#[test]
fn a_removed_ticket_is_never_given_out() {
    let now = Instant::now();
    let mut hosts = queue(None, now, "aab");
    hosts.remove(now, &ticket(0, "a", 0));
    hosts.remove(now, &ticket(2, "b", 0));
    assert_eq!(pop_all(&mut hosts, now), [1]);
    assert_eq!(hosts.check_ready(now), Err(Wait::ForChange));
}

#[test]
fn a_paused_host_opens_when_its_pause_ends() {
    let now = Instant::now();
    let mut hosts = queue(None, now, "aa");
    hosts.pop(now, 1);
    finish(
        &mut hosts,
        now,
        "a",
        false,
        Sign::Failed {
            wait: Some(secs(5)),
        },
    );
    assert_eq!(
        hosts.check_ready(now + secs(4)),
        Err(Wait::Until(now + secs(5)))
    );
    assert_eq!(hosts.check_ready(now + secs(5)), Ok(()));
    assert_eq!(pop_all(&mut hosts, now + secs(5)), [1]);
}

#[test]
fn failing_hosts_get_a_few_probes_after_a_rest_and_all_slots_that_nobody_wants() {
    let now = Instant::now();
    let mut hosts = queue(None, now, "aaaabbbcccccc");
    hosts.pop(now, 1);
    hosts.pop(now, 1);
    finish(&mut hosts, now, "a", false, FAILED);
    finish(&mut hosts, now, "b", false, FAILED);
    let plain = |ticket| {
        Some(Next {
            ticket,
            is_probe: false,
        })
    };
    let probe = |ticket| {
        Some(Next {
            ticket,
            is_probe: true,
        })
    };
    assert_eq!(hosts.pop(now, 1), plain(7), "both are resting");

    let later = now + secs(1);
    assert_eq!(hosts.pop(later, 1), probe(1));
    assert_eq!(hosts.pop(later, 1), plain(8), "one probe is the most");
    finish(&mut hosts, later, "a", true, FAILED);
    assert_eq!(hosts.pop(later, 1), probe(5));

    let latest = later + secs(1);
    assert_eq!(hosts.pop(latest, 9), probe(2));
    assert_eq!(pop_all(&mut hosts, latest), [9, 10, 11, 12, 6, 3]);
}

#[test]
fn idle_hosts_and_callers_are_forgotten_and_busy_ones_are_not() {
    let now = Instant::now();
    let mut hosts = queue(Some(1), now, "fwwp");
    pop_all(&mut hosts, now);
    finish(
        &mut hosts,
        now,
        "p",
        false,
        Sign::Failed {
            wait: Some(secs(5)),
        },
    );
    let mut most = 0;
    for number in 10..10_000 {
        let name = number.to_string();
        hosts.push(now, &ticket(number, &name, number));
        assert_eq!(pop_all(&mut hosts, now), [number]);
        finish(&mut hosts, now, &name, false, Sign::Worked);
        most = most.max(hosts.all.len() + hosts.last_turns.len());
    }
    assert!((REMEMBERED..=REMEMBERED + 2).contains(&most), "{most}");
    assert!(
        ["f", "w", "p"]
            .iter()
            .all(|name| hosts.health(name).is_some())
    );
    assert!(hosts.health("10").is_none());
}

#[test]
fn many_waiting_hosts_are_swept_only_as_their_number_doubles() {
    let now = Instant::now();
    let mut hosts = Hosts::new(None);
    for number in 0..5000 {
        hosts.push(now, &ticket(number, &number.to_string(), 0));
    }
    assert_eq!(hosts.forget_at, 2 * (REMEMBERED + 1));
    assert_eq!(pop_all(&mut hosts, now).len(), 5000);
}
