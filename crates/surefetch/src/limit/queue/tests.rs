use std::pin::Pin;

use futures_util::FutureExt;
use tokio::time::{sleep, timeout};

use super::*;
use crate::limit::Sign;

const FAILED: Sign = Sign::Failed { wait: None };

fn of_host(host: Sign) -> Signs {
    Signs {
        host,
        ..Signs::default()
    }
}

fn limits(slots: usize) -> Limits {
    Limits {
        rates: Rates::default(),
        longest_wait: Duration::from_secs(90),
        // The window then opens with all of them.
        start: slots * 5,
        most: 512,
        ceiling: Some(slots),
        per_host: None,
        spacing: Duration::ZERO,
        provider: "a".into(),
        sockets: usize::MAX,
        keeps_going: false,
    }
}

fn tickets(queue: &Queue, host: &str, count: usize) -> Vec<Ticket> {
    (0..count).map(|_| queue.ticket(host.into(), 0)).collect()
}

fn take<'a>(queue: &'a Arc<Queue>, ticket: &'a Ticket) -> Slot<'a> {
    queue.acquire(ticket).now_or_never().unwrap().unwrap()
}

fn wait<'a>(
    queue: &'a Arc<Queue>,
    ticket: &'a Ticket,
) -> Pin<Box<impl Future<Output = Option<Slot<'a>>>>> {
    let mut waiting = Box::pin(queue.acquire(ticket));
    assert!(waiting.as_mut().now_or_never().is_none());
    waiting
}

fn counts(queue: &Queue) -> (usize, usize) {
    let load = queue.load();
    (load.in_flight, load.queued)
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_waiter_leaves_the_line_or_returns_its_slot() {
    let queue = Queue::new(limits(1));
    let tickets = tickets(&queue, "a", 3);
    let slot = take(&queue, &tickets[0]);
    let granted = wait(&queue, &tickets[1]);
    drop(wait(&queue, &tickets[2]));
    assert_eq!(counts(&queue), (1, 1));
    drop(slot);
    assert_eq!(counts(&queue), (1, 0));
    drop(granted);
    assert_eq!(counts(&queue), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_rejection_cuts_the_limit_to_what_the_account_took() {
    for (others_in_fleet, limit) in [(None, 2), (Some(7), 7)] {
        let queue = Queue::new(limits(10));
        let tickets = tickets(&queue, "a", 3);
        let mut slots: Vec<_> = tickets.iter().map(|ticket| take(&queue, ticket)).collect();
        let mut rejected = slots.pop().unwrap();
        rejected.fleet = others_in_fleet.map(|others_in_flight| Fleet {
            workers: 2,
            others_in_flight,
        });
        rejected.finish(
            AccountSignal::Rejected {
                capacity: Capacity::default(),
                is_requeued: true,
            },
            Signs::default(),
        );
        let load = queue.load();
        assert_eq!((load.limit, load.was_rejected), (limit, true));
    }
}

#[tokio::test(start_paused = true)]
async fn a_skipped_host_loses_its_waiters_once_and_other_hosts_keep_theirs() {
    let queue = Queue::new(limits(1));
    let of_a = tickets(&queue, "a", 3);
    let of_b = tickets(&queue, "b", 1);
    let _slot = take(&queue, &of_a[0]);
    let evicted = wait(&queue, &of_a[1]);
    let other = wait(&queue, &of_b[0]);
    for _ in 0..3 {
        assert_eq!((counts(&queue), queue.skips("a")), ((1, 2), false));
        queue.note_failover("a");
    }
    assert!(evicted.now_or_never().unwrap().is_none() && queue.skips("a"));

    let _retrial = wait(&queue, &of_a[2]);
    queue.note_failover("a");
    assert_eq!(counts(&queue), (1, 2));
    assert!(!queue.take_retrial("a"));
    sleep(Duration::from_secs(60)).await;
    assert!(queue.take_retrial("a"));

    queue.pause(Error::bad_option("paused"));
    assert!(other.now_or_never().unwrap().is_none());
}

#[tokio::test(start_paused = true)]
async fn a_sooner_wake_up_replaces_a_later_one() {
    let queue = Queue::new(Limits {
        spacing: Duration::from_secs(1),
        ..limits(5)
    });
    let of_a = tickets(&queue, "a", 2);
    let of_b = tickets(&queue, "b", 2);
    let pause = Some(Duration::from_secs(30));
    take(&queue, &of_a[0]).finish(
        AccountSignal::Unknown,
        of_host(Sign::Failed { wait: pause }),
    );
    let paused = wait(&queue, &of_a[1]);
    let mut spaced = wait(&queue, &of_b[0]);
    assert!(
        timeout(Duration::from_millis(900), &mut spaced)
            .await
            .is_err()
    );
    assert!(timeout(Duration::from_millis(200), spaced).await.is_ok());
    assert!(timeout(Duration::from_secs(30), paused).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn failing_hosts_share_one_slot_in_sixteen() {
    let queue = Queue::new(limits(32));
    let failing: Vec<_> = (0..9)
        .map(|host| queue.ticket(host.to_string().into(), 0))
        .collect();
    for ticket in &failing {
        take(&queue, ticket).finish(AccountSignal::Unknown, of_host(FAILED));
    }
    // By then they are due, and no slot is being left free for a newcomer.
    sleep(Duration::from_secs(3)).await;
    let healthy = tickets(&queue, "a", 64);
    let slots: Vec<_> = healthy[..32]
        .iter()
        .map(|ticket| take(&queue, ticket))
        .collect();
    let _behind: Vec<_> = healthy[32..]
        .iter()
        .map(|ticket| wait(&queue, ticket))
        .collect();
    let mut probes: Vec<_> = failing.iter().map(|ticket| wait(&queue, ticket)).collect();
    drop(slots);
    let granted: Vec<_> = probes
        .iter_mut()
        .filter_map(|probe| probe.now_or_never())
        .collect();
    assert_eq!(granted.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn only_a_long_queue_behind_a_guessed_limit_needs_the_cap() {
    let queue = Queue::new(Limits {
        ceiling: None,
        start: 1,
        ..limits(1)
    });
    let tickets = tickets(&queue, "a", 1 + LONG_QUEUE);
    let _slot = take(&queue, &tickets[0]);
    let mut waiting = Vec::new();
    for ticket in &tickets[1..] {
        assert!(!queue.needs_cap());
        waiting.push(wait(&queue, ticket));
    }
    assert!(queue.needs_cap());
    queue.note_cap(1);
    assert!(!queue.needs_cap());
}

#[tokio::test(start_paused = true)]
async fn it_knows_how_long_the_account_has_rejected_everything() {
    let queue = Queue::new(limits(1));
    for ticket in tickets(&queue, "a", 3) {
        sleep(Duration::from_secs(5)).await;
        let rejected = AccountSignal::Rejected {
            capacity: Capacity::default(),
            is_requeued: false,
        };
        take(&queue, &ticket).finish(rejected, Signs::default());
    }
    assert_eq!(queue.shut_out_for(), Duration::from_secs(10));
}

#[tokio::test(start_paused = true)]
async fn a_later_wake_up_does_not_put_off_a_sooner_one() {
    let queue = Queue::new(limits(1));
    let soon = Instant::now() + Duration::from_secs(1);
    let mut state = queue.state.lock();
    for due in [soon, soon + Duration::from_secs(9)] {
        queue.wake_at(&mut state, due);
    }
    assert_eq!(state.timer.as_ref().map(|timer| timer.due), Some(soon));
}
