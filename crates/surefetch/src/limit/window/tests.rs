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
    fn new(start: usize, ceiling: Option<usize>) -> Busy {
        let now = Instant::now();
        Busy {
            window: Window::new(start, 512, ceiling, now),
            now,
        }
    }

    /// A window that has held this many slots.
    fn proven(slots: usize, capacity: Capacity) -> Busy {
        let mut busy = Busy::new(slots, None);
        busy.now += ms(100);
        busy.accept(Capacity {
            remaining: Some(0),
            ..capacity
        });
        busy
    }

    fn accept(&mut self, capacity: Capacity) {
        self.window.note_accepted(
            self.now,
            self.window.stamp(self.now),
            self.window.limit(),
            capacity,
        );
    }

    fn reject(&mut self, others: usize) {
        self.window
            .note_rejected(self.now, self.window.stamp(self.now), others, SILENT, true);
    }

    /// Each limit on the way to the target.
    fn climb(&mut self) -> Vec<usize> {
        let mut limits = Vec::new();
        while self.window.limit() < self.window.target() {
            assert!(limits.len() < 100, "the climb never ends");
            self.now = self.now.max(self.window.climb.next_step);
            assert_eq!(
                self.window.check_room(self.now, self.window.limit()),
                Ok(())
            );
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
fn a_given_ceiling_is_climbed_to_in_growing_steps_a_moment_apart() {
    let mut busy = Busy::new(5, Some(40));
    assert_eq!(busy.window.check_room(busy.now, 4), Ok(()));
    assert_eq!(busy.window.limit(), 5, "it grows only while it is full");
    assert_eq!(busy.window.check_room(busy.now, 5), Ok(()));
    assert_eq!(
        busy.window.check_room(busy.now, 6),
        Err(Wait::Until(busy.now + ms(8)))
    );
    assert_eq!(busy.climb(), [8, 10, 13, 17, 22, 29, 38, 40]);
    assert_eq!(busy.window.check_room(busy.now, 40), Err(Wait::ForChange));
    assert_eq!(busy.answers_until_probe(says(100, 60)), None);
    assert_eq!(Busy::new(5, Some(2)).window.limit(), 2);
}

#[test]
fn with_nothing_to_go_by_each_answer_adds_a_slot_up_to_double() {
    let mut busy = Busy::new(5, None);
    let targets = [(); 7].map(|()| {
        busy.accept(SILENT);
        busy.window.target()
    });
    assert_eq!(targets, [6, 7, 8, 9, 10, 10, 10]);
}

#[test]
fn a_window_that_is_not_in_use_does_not_grow() {
    for (in_flight, target) in [(3, 5), (4, 34)] {
        let Busy { mut window, now } = Busy::new(5, None);
        window.note_accepted(now, window.stamp(now), in_flight, says(40, 30));
        assert_eq!(window.target(), target);
    }
}

#[test]
fn named_room_is_taken_steeply_and_a_lower_cap_at_once() {
    let mut busy = Busy::new(10, None);
    busy.reject(8);
    busy.accept(says(40, 22));
    assert_eq!(busy.climb(), [12, 16, 21, 28, 30]);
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
fn a_cap_without_a_count_of_free_slots_is_probed_for_at_once() {
    let mut busy = Busy::new(5, None);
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
    assert_eq!(target_after(Busy::new(5, None), 40), 40);
    assert_eq!(target_after(Busy::new(5, None), 0), 5);
    assert_eq!(target_after(Busy::new(5, Some(9)), 40), 9);
    assert_eq!(target_after(Busy::proven(5, SILENT), 40), 5);
    let mut rejected = Busy::new(5, None);
    rejected.reject(3);
    assert_eq!(target_after(rejected, 40), 3);
}

#[test]
fn a_burst_of_rejections_counts_as_one() {
    let Busy { mut window, now } = Busy::new(20, None);
    let sent = window.stamp(now);
    for others in [19, 18, 17] {
        window.note_rejected(now, sent, others, SILENT, true);
    }
    assert_eq!(
        (window.limit(), window.patience, window.was_rejected()),
        (17, 16, true)
    );
    window.note_accepted(now, sent, 17, says(40, 20));
    assert_eq!(window.target(), 17, "room from before the cut is gone");
}

#[test]
fn probes_after_a_cut_are_careful_and_paced_by_the_rejections_round_trip() {
    let mut busy = Busy::new(20, Some(30));
    let sent = busy.window.stamp(busy.now);
    busy.now += ms(30);
    busy.window.note_rejected(busy.now, sent, 14, SILENT, true);
    assert_eq!(busy.answers_until_probe(SILENT), Some(16));
    let began = busy.now;
    assert_eq!(busy.climb(), [15, 16, 18, 20, 22, 24, 27, 30]);
    assert_eq!(busy.now - began, ms(60) * 7);
}

#[test]
fn each_failed_probe_doubles_the_wait_unless_there_was_more_room_before() {
    for (best, waits) in [(10, [16, 32, 64, 128, 256, 256]), (40, [16; 6])] {
        let mut busy = Busy::proven(best, SILENT);
        for wait in waits {
            busy.reject(10);
            assert_eq!(busy.answers_until_probe(SILENT), Some(wait));
            assert_eq!(busy.window.target(), best.max(16));
        }
    }
}

#[test]
fn a_lost_slot_is_probed_for_sooner_when_few_are_left_and_no_cap_is_known() {
    for (capacity, others, wait) in [(SILENT, 3, 7), (says(200, 0), 3, 16), (SILENT, 50, 25)] {
        let mut busy = Busy::proven(200, capacity);
        busy.reject(others);
        assert_eq!(busy.answers_until_probe(SILENT), Some(wait));
    }
}

#[test]
fn a_full_account_is_probed_rarely_by_a_client_that_has_a_share() {
    for (others, room, wait) in [
        (8, 0, 48),
        (7, 0, 16),
        (7, 2, 16),
        (7, 3, 1),
        (16, 4, 16),
        (16, 5, 1),
    ] {
        let mut busy = Busy::proven(40, says(40, 0));
        busy.reject(others);
        assert_eq!(
            busy.answers_until_probe(says(40, room)),
            Some(wait),
            "{others} held, {room} free"
        );
    }
}

#[test]
fn a_client_with_the_whole_account_gives_way_and_holds_back() {
    let mut busy = Busy::proven(40, says(40, 0));
    busy.reject(39);
    assert_eq!(busy.window.limit(), 30);
    assert_eq!(busy.answers_until_probe(says(40, 10)), Some(60));
}

#[test]
fn a_step_counts_as_held_only_once_it_could_have_been_rejected() {
    for (waited, limit) in [(7, 39), (8, 30)] {
        let mut busy = Busy::new(40, None);
        busy.now += ms(waited);
        busy.accept(says(40, 0));
        busy.reject(39);
        assert_eq!(busy.window.limit(), limit);
    }
}

#[test]
fn only_the_last_slot_of_a_whole_account_is_left_free() {
    let is_left_free = |mut busy: Busy, in_flight| {
        busy.window
            .check_room(busy.now + ms(4000), in_flight)
            .is_err()
    };
    assert!(is_left_free(Busy::proven(4, says(4, 0)), 3));
    assert!(!is_left_free(Busy::proven(4, says(4, 0)), 2));
    assert!(!is_left_free(Busy::proven(3, says(3, 0)), 2));
    assert!(!is_left_free(Busy::proven(4, says(5, 0)), 3));
    let mut climbing = Busy::proven(4, SILENT);
    climbing.accept(SILENT);
    assert!(!is_left_free(climbing, 3));
}

#[test]
fn a_request_that_the_provider_queued_cuts_the_limit() {
    let mut busy = Busy::new(5, None);
    busy.accept(Capacity {
        was_queued: true,
        ..SILENT
    });
    assert_eq!((busy.window.limit(), busy.window.target()), (4, 4));
}

#[test]
fn a_shut_out_client_pauses_and_probes_at_its_first_answer() {
    let mut busy = Busy::new(5, None);
    busy.reject(0);
    assert_eq!(
        busy.window.check_room(busy.now, 0),
        Err(Wait::Until(busy.now + ms(50)))
    );
    busy.now += ms(50);
    assert_eq!(
        (busy.window.check_room(busy.now, 0), busy.window.limit()),
        (Ok(()), 1)
    );
    busy.window
        .note_rejected(busy.now, busy.window.stamp(busy.now), 0, SILENT, false);
    assert_eq!(
        busy.window.check_room(busy.now, 0),
        Ok(()),
        "a call with a wait of its own needs no pause"
    );
    assert_eq!(busy.window.shut_out_for(), ms(50));
    assert_eq!(busy.answers_until_probe(SILENT), Some(1));
    assert_eq!(busy.window.shut_out_for(), Duration::ZERO);
}

#[test]
fn a_climb_always_aims_above_the_limit_and_doubles_its_steps() {
    let mut busy = Busy::new(30, None);
    busy.window.start_climb(Phase::Probing, 16, 1);
    assert_eq!(busy.window.target(), 31);
    busy.window.start_climb(Phase::Probing, 45, 1);
    assert_eq!(busy.climb(), [31, 33, 37, 45]);
}

#[test]
fn a_probe_that_fails_loses_no_slot_and_gives_none_away() {
    let mut busy = Busy::proven(40, says(40, 0));
    busy.reject(40);
    assert_eq!(busy.window.limit(), 40);
}
