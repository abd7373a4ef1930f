use super::*;

const SILENT: Capacity = Capacity {
    rates: Rates {
        all: None,
        rendered: None,
    },
    limit: None,
    remaining: None,
    was_queued: false,
};

fn says(limit: usize, remaining: usize) -> Capacity {
    Capacity {
        limit: Some(limit),
        remaining: Some(remaining),
        ..SILENT
    }
}

fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

/// A window that is always in full use, and its clock.
struct Busy {
    window: Window,
    now: Instant,
}

impl Busy {
    fn opening(start: usize, ceiling: Option<usize>) -> Busy {
        let now = Instant::now();
        let bounds = Bounds {
            ceiling,
            advertised: None,
            fallback: 512,
            sockets: usize::MAX,
        };
        Busy {
            window: Window::new(start, bounds, now),
            now,
        }
    }

    /// A window that has climbed to its first limit.
    fn new(start: usize) -> Busy {
        let mut busy = Busy::opening(start, None);
        busy.climb();
        busy
    }

    fn stamp(&self) -> Stamp {
        self.window.stamp(self.now, self.window.limit())
    }

    /// A window that has held this many slots.
    fn proven(slots: usize, capacity: Capacity) -> Busy {
        let mut busy = Busy::new(slots);
        busy.now += ms(200);
        busy.accept(Capacity {
            remaining: Some(0),
            ..capacity
        });
        busy
    }

    fn accept(&mut self, capacity: Capacity) {
        self.window
            .note_accepted(self.now, self.stamp(), self.window.limit(), capacity);
    }

    fn reject(&mut self, others: usize) {
        self.window
            .note_rejected(self.now, self.stamp(), others, SILENT, true);
    }

    /// Each limit on the way to the target.
    fn climb(&mut self) -> Vec<usize> {
        let mut limits = Vec::new();
        while self.window.limit() < self.window.target() {
            assert!(limits.len() < 100, "the climb never ends");
            self.now = self.now.max(self.window.climb.next_step);
            let _ = self.window.check_room(self.now, self.window.limit());
            limits.push(self.window.limit());
        }
        limits
    }

    fn answers_until_probe(&mut self, capacity: Capacity) -> Option<u32> {
        (1..=1000).find(|_| {
            self.accept(capacity);
            self.window.target() > self.window.limit()
        })
    }
}

#[test]
fn it_opens_in_growing_steps_and_a_small_account_no_faster_than_a_large_one() {
    let mut busy = Busy::opening(5, Some(40));
    assert_eq!(
        (busy.window.check_room(busy.now, 0), busy.window.limit()),
        (Ok(()), 1),
        "it grows only while it is full"
    );
    assert_eq!(busy.window.check_room(busy.now, 1), Ok(()));
    assert_eq!(
        busy.window.check_room(busy.now, 2),
        Err(Wait::Until(busy.now + ms(8)))
    );
    assert_eq!(busy.climb(), [3, 4, 5, 6, 8, 10, 13, 17, 22, 29, 38, 40]);
    assert_eq!(busy.window.check_room(busy.now, 40), Err(Wait::ForChange));
    assert_eq!(busy.answers_until_probe(says(100, 60)), None);

    let mut small = Busy::opening(5, None);
    let began = small.now;
    assert_eq!(small.climb(), [2, 3, 4, 5]);
    assert_eq!(small.now - began, ms(120));
    assert_eq!(Busy::opening(64, Some(2)).window.limit(), 2);
}

#[test]
fn with_nothing_to_go_by_each_answer_adds_a_slot_up_to_double() {
    let mut busy = Busy::new(5);
    let targets = [(); 7].map(|()| {
        busy.accept(SILENT);
        busy.window.target()
    });
    assert_eq!(targets, [6, 7, 8, 9, 10, 10, 10]);
}

#[test]
fn a_window_in_use_aims_at_what_it_had_and_what_was_free_when_the_request_left() {
    for (in_flight, target) in [(3, 5), (4, 32)] {
        let Busy { mut window, now } = Busy::new(5);
        window.note_accepted(now, window.stamp(now, 2), in_flight, says(40, 30));
        assert_eq!(window.target(), target);
    }
}

#[test]
fn named_room_is_taken_steeply_and_a_lower_cap_at_once() {
    let mut busy = Busy::new(10);
    busy.reject(8);
    busy.accept(says(40, 22));
    assert_eq!(busy.climb(), [10, 13, 17, 22, 29, 30]);
    busy.accept(says(40, 1));
    assert_eq!(
        busy.window.target(),
        31,
        "any room counts while nothing has pushed back"
    );
    busy.accept(says(0, 0));
    assert_eq!(busy.window.limit(), 30, "a cap of 0 is no cap");
    busy.accept(says(3, 0));
    assert_eq!((busy.window.limit(), busy.window.target()), (3, 3));
}

#[test]
fn a_cap_without_a_count_of_free_slots_is_aimed_at() {
    let mut busy = Busy::new(5);
    busy.accept(Capacity {
        limit: Some(40),
        ..SILENT
    });
    assert_eq!(busy.window.target(), 40);
}

#[test]
fn a_cap_from_outside_counts_only_while_the_limit_is_a_guess() {
    let target_after = |mut busy: Busy, cap| {
        busy.window.note_cap(cap);
        busy.window.target()
    };
    assert_eq!(target_after(Busy::new(5), 40), 40);
    assert_eq!(target_after(Busy::new(5), 0), 5);
    assert_eq!(target_after(Busy::opening(5, Some(9)), 40), 9);
    assert_eq!(target_after(Busy::proven(5, SILENT), 40), 5);
    let mut rejected = Busy::new(5);
    rejected.reject(3);
    assert_eq!(target_after(rejected, 40), 3);
}

#[test]
fn a_burst_of_rejections_counts_as_one() {
    let Busy { mut window, now } = Busy::new(20);
    let sent = window.stamp(now, 17);
    for others in [19, 18, 17] {
        window.note_rejected(now, sent, others, SILENT, true);
    }
    assert_eq!((window.limit(), window.history.cuts), (17, 1));
    window.note_accepted(now, sent, 17, says(40, 20));
    assert_eq!(window.target(), 17, "room from before the cut is gone");
}

#[test]
fn probes_after_a_cut_are_careful_and_paced_by_the_rejections_round_trip() {
    let mut busy = Busy::opening(5, Some(30));
    busy.climb();
    let sent = busy.stamp();
    busy.now += ms(30);
    busy.window.note_rejected(busy.now, sent, 14, SILENT, true);
    assert_eq!(busy.answers_until_probe(SILENT), Some(16));
    let began = busy.now;
    assert_eq!(busy.climb(), [15, 16, 18, 20, 22, 24, 27, 30]);
    assert_eq!(busy.now - began, ms(60) * 7);
}

#[test]
fn probes_that_fail_come_ever_more_rarely_and_stay_eager_while_there_was_more_room_before() {
    let waits = |best, held| {
        let mut busy = Busy::proven(best, SILENT);
        Vec::from_iter((0..60).map(|_| {
            busy.reject(held);
            busy.answers_until_probe(SILENT).unwrap()
        }))
    };
    assert_eq!(waits(10, 10)[..7], [16, 17, 34, 68, 136, 256, 256]);
    for (held, soonest) in [(1, 1), (10, 10), (20, 16), (50, 25)] {
        let waits = waits(200, held);
        assert!(
            waits[..8] == [soonest; 8] && waits.is_sorted() && waits[59] > 64,
            "{waits:?}"
        );
    }
}

#[test]
fn a_client_with_a_share_of_a_full_account_waits_to_be_told_of_room() {
    for (others, room, wait) in [
        (8, 0, None),
        (7, 0, Some(16)),
        (16, 1, None),
        (16, 2, Some(4)),
        (16, 8, Some(1)),
        (2, 2, Some(1)),
    ] {
        let mut busy = Busy::proven(40, says(40, 0));
        busy.reject(others);
        assert_eq!(
            busy.answers_until_probe(says(40, room)),
            wait,
            "{others} held, {room} free"
        );
    }
}

#[test]
fn a_client_that_loses_a_slot_gives_way_and_holds_back() {
    let mut busy = Busy::proven(40, says(40, 0));
    busy.reject(39);
    assert_eq!(busy.window.limit(), 20);
    assert_eq!(busy.answers_until_probe(says(40, 20)), Some(80));
}

#[test]
fn slots_that_are_free_only_between_another_clients_requests_are_left_alone() {
    let mut busy = Busy::proven(40, says(40, 0));
    busy.reject(16);
    for free in [3, 2, 2, 0].repeat(50) {
        busy.accept(says(40, free));
    }
    assert_eq!(busy.window.target(), 16);
}

#[test]
fn a_probe_follows_the_slots_that_a_leaving_client_has_freed() {
    let mut busy = Busy::proven(40, says(40, 0));
    busy.reject(16);
    busy.accept(says(40, 8));
    assert_eq!(busy.climb(), [21, 24]);
    assert!(matches!(
        busy.window.check_room(busy.now, 24),
        Err(Wait::Until(_))
    ));
    assert_eq!(busy.climb(), [32, 40]);
}

#[test]
fn a_rejection_that_was_on_its_way_while_more_was_proven_gives_nothing_away() {
    let mut busy = Busy::new(40);
    let sent = busy.stamp();
    busy.now += ms(200);
    busy.accept(says(40, 0));
    busy.window.note_rejected(busy.now, sent, 39, SILENT, true);
    assert_eq!(busy.window.limit(), 39);
}

#[test]
fn a_shut_out_client_that_gets_in_climbs_without_waiting_for_the_answer() {
    let mut busy = Busy::opening(5, Some(40));
    busy.reject(0);
    busy.now += ms(100);
    assert_eq!(busy.window.check_room(busy.now, 0), Ok(()));
    assert_eq!(
        busy.window.check_room(busy.now, 1),
        Err(Wait::Until(busy.now + ms(8)))
    );
    assert_eq!(busy.climb()[..3], [2, 3, 4]);
}

#[test]
fn a_step_counts_as_held_only_once_it_could_have_been_rejected() {
    for (waited, limit) in [(15, 39), (16, 20)] {
        let mut busy = Busy::new(40);
        busy.now += ms(waited);
        busy.accept(says(40, 0));
        busy.reject(39);
        assert_eq!(busy.window.limit(), limit);
    }
}

#[test]
fn only_the_last_slot_of_a_client_with_most_of_the_account_is_left_free() {
    let is_left_free = |mut busy: Busy, in_flight| {
        busy.window
            .check_room(busy.now + ms(1000), in_flight)
            .is_err()
    };
    assert!(is_left_free(Busy::proven(3, says(5, 0)), 2));
    assert!(!is_left_free(Busy::proven(3, says(5, 0)), 1));
    assert!(!is_left_free(Busy::proven(3, says(6, 0)), 2));
    assert!(!is_left_free(Busy::proven(2, says(2, 0)), 1));
    let mut climbing = Busy::proven(4, SILENT);
    climbing.accept(SILENT);
    assert!(!is_left_free(climbing, 3));
}

#[test]
fn a_request_that_the_provider_queued_cuts_the_limit() {
    let mut busy = Busy::new(5);
    busy.accept(Capacity {
        was_queued: true,
        ..SILENT
    });
    assert_eq!((busy.window.limit(), busy.window.target()), (4, 4));
}

#[test]
fn a_shut_out_client_pauses_and_probes_at_its_first_answer() {
    let mut busy = Busy::new(5);
    busy.reject(0);
    assert_eq!(
        busy.window.check_room(busy.now, 0),
        Err(Wait::Until(busy.now + ms(100)))
    );
    busy.now += ms(100);
    assert_eq!(
        (busy.window.check_room(busy.now, 0), busy.window.limit()),
        (Ok(()), 1)
    );
    busy.window
        .note_rejected(busy.now, busy.stamp(), 0, SILENT, false);
    assert_eq!(
        busy.window.check_room(busy.now, 0),
        Ok(()),
        "a call with a wait of its own needs no pause"
    );
    assert_eq!(busy.window.shut_out_for(), ms(100));
    assert_eq!(busy.answers_until_probe(SILENT), Some(1));
    assert_eq!(busy.window.shut_out_for(), Duration::ZERO);
}

#[test]
fn a_probe_that_fails_loses_no_slot_and_gives_none_away() {
    let mut busy = Busy::proven(40, says(40, 0));
    busy.reject(40);
    assert_eq!(busy.window.limit(), 40);
}

#[test]
fn slots_that_were_lost_are_taken_back_in_doubling_steps() {
    let mut busy = Busy::proven(40, SILENT);
    busy.reject(12);
    busy.answers_until_probe(SILENT);
    assert_eq!(busy.climb(), [13, 15, 19, 27, 40]);
}

#[test]
fn a_client_with_next_to_none_of_a_large_account_probes_at_its_first_answer() {
    for (account, wait) in [(40, 1), (39, 16)] {
        let mut busy = Busy::proven(account, says(account, 0));
        busy.reject(2);
        assert_eq!(busy.answers_until_probe(says(account, 0)), Some(wait));
    }
}
