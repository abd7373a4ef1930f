use super::*;
use crate::error::ErrorKind;

const FAILED: Sign = Sign::Failed { wait: None };

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// A health whose attempts end one at a time.
struct Patient {
    health: Health,
    start: Instant,
    sent: u64,
}

impl Patient {
    fn new() -> Patient {
        let start = Instant::now();
        Patient {
            health: Health::new(start),
            start,
            sent: 0,
        }
    }

    fn ending(&self, number: u64, sign: Sign) -> Ending {
        Ending {
            now: self.start,
            took: secs(1),
            number,
            sign,
            workers: 1,
        }
    }

    fn meet(&mut self, sign: Sign, times: u32) {
        for _ in 0..times {
            self.sent += 1;
            self.end(self.sent, sign);
        }
    }

    fn end(&mut self, number: u64, sign: Sign) {
        self.health.note_attempt(self.ending(number, sign), true);
        self.health.watch_for_outage(self.ending(number, sign), 20);
    }

    fn is_hopeless(&self) -> bool {
        self.health.is_hopeless(self.start, true)
    }
}

#[test]
fn a_new_host_fails_at_once_and_a_proven_one_after_a_streak() {
    let mut host = Patient::new();
    assert!(!host.health.is_failing());
    host.meet(FAILED, 1);
    assert!(host.health.is_failing());
    host.meet(Sign::Lost(Loss::Gone), 1);
    for _ in 0..4 {
        host.meet(Sign::Unknown, 1);
        assert!(!host.health.is_failing());
        host.meet(FAILED, 1);
    }
    assert!(host.health.is_failing());
}

#[test]
fn a_slow_failure_earns_a_longer_rest() {
    for (took, rest) in [(0, 1), (2, 6), (20, 30)] {
        let mut host = Patient::new();
        host.health.note_attempt(
            Ending {
                took: secs(took),
                ..host.ending(1, FAILED)
            },
            true,
        );
        assert_eq!(host.health.next_probe, host.start + secs(rest));
    }
}

#[test]
fn the_longest_wait_holds_and_is_remembered_until_it_ends() {
    let mut host = Patient::new();
    for wait in [10, 3] {
        host.meet(
            Sign::Failed {
                wait: Some(secs(wait)),
            },
            1,
        );
    }
    assert_eq!(host.health.waits_until, host.start + secs(10));
    assert_eq!(
        [9, 10].map(|at| host.health.is_worth_keeping(host.start + secs(at))),
        [true, false]
    );
}

#[test]
fn three_failovers_skip_the_provider_but_for_one_call_a_minute() {
    let mut host = Patient::new();
    let now = host.start;
    for _ in 0..3 {
        assert!(!host.health.is_skipped() && !host.health.take_retrial(now + secs(999)));
        host.health.note_failover(now);
    }
    assert!(host.health.is_skipped());
    assert_eq!(
        [59, 60].map(|at| host.health.is_worth_keeping(now + secs(at))),
        [true, false]
    );
    let taken = [59, 60, 60, 119, 121].map(|at| host.health.take_retrial(now + secs(at)));
    assert_eq!(taken, [false, true, false, false, true]);
    host.meet(Sign::Worked, 1);
    assert!(!host.health.is_skipped() && !host.health.is_worth_keeping(now));
}

#[test]
fn each_kind_of_loss_has_its_allowance_which_workers_share() {
    for (loss, workers, probing_after, hopeless_after) in [
        (Loss::Gone, 1, 100, 100),
        (Loss::BadPage, 1, 10, 10),
        (Loss::Unanswered, 1, 20, 25),
        (Loss::Unanswered, 4, 5, 7),
    ] {
        let mut host = Patient::new();
        for number in 1..=hopeless_after {
            host.health.note_attempt(
                Ending {
                    workers,
                    ..host.ending(number, Sign::Lost(loss))
                },
                true,
            );
            assert_eq!(
                host.health.trouble(),
                (number >= probing_after).then_some(Trouble::Losing(loss))
            );
            assert_eq!(
                host.is_hopeless(),
                number == hopeless_after,
                "{loss:?} {number}"
            );
        }
        assert!(host.health.is_worth_keeping(host.start + secs(999)));
    }
}

#[test]
fn nothing_pauses_while_a_page_may_still_come() {
    for loss in [Loss::Gone, Loss::Unanswered] {
        let mut host = Patient::new();
        for number in 1..200 {
            host.health
                .note_attempt(host.ending(number, Sign::Lost(loss)), false);
        }
        assert!(!host.health.is_hopeless(host.start, false));
    }
}

#[test]
fn only_a_page_that_was_sent_later_ends_a_row() {
    for sign in [Sign::Lost(Loss::Unanswered), FAILED] {
        let mut account = Patient::new();
        account.sent = 40;
        for early in 1..=20 {
            account.end(early, Sign::Worked);
            assert_eq!(account.health.trouble(), None);
            account.meet(sign, 1);
        }
        account.end(40, Sign::Worked);
        assert!(account.health.trouble().is_some());
        account.end(99, Sign::Worked);
        for late in 70..95 {
            account.end(late, sign);
        }
        assert_eq!(account.health.trouble(), None);
    }
}

#[test]
fn an_outage_is_borne_for_five_minutes() {
    let mut account = Patient::new();
    account.meet(FAILED, 20);
    assert_eq!(
        (account.health.trouble(), account.health.is_skipped()),
        (Some(Trouble::Outage), true)
    );
    assert_eq!(
        [299, 300].map(|at| account.health.is_hopeless(account.start + secs(at), true)),
        [false, true]
    );
    assert_eq!(
        [59, 60].map(|at| account.health.take_retrial(account.start + secs(at))),
        [false, true]
    );
}

#[test]
fn a_pause_refuses_earlier_calls_for_good_and_later_ones_for_a_while() {
    for (sign, lasts) in [
        (Sign::Unknown, 0),
        (FAILED, 1),
        (Sign::Lost(Loss::BadPage), 60),
    ] {
        let mut account = Patient::new();
        account.meet(sign, 20);
        let at = account.start + secs(1);
        account
            .health
            .pause(at, Error::unsent(ErrorKind::Account, "", ""));
        let is_open =
            |now, began, has_fallback| account.health.check_open(now, began, has_fallback).is_ok();
        assert!(!is_open(at + secs(999), account.start, false));
        assert!(
            is_open(at + secs(lasts), at, false)
                && !is_open(at + secs(lasts) - Duration::from_millis(1), at, false)
        );
        assert_eq!(
            [59, 60].map(|after| is_open(at + secs(after), at, true)),
            [false, true]
        );
    }
}

#[test]
fn a_host_is_at_fault_once_the_account_has_served_others_in_spite_of_it() {
    for (has_answered, account_worked, is_at_fault) in [
        (false, 0, false),
        (false, 1, true),
        (true, 14, false),
        (true, 15, true),
    ] {
        let [mut host, mut account] = [(); 2].map(|()| Patient::new());
        account.end(account_worked, Sign::Worked);
        host.meet(
            if has_answered {
                Sign::Worked
            } else {
                Sign::Unknown
            },
            10,
        );
        host.meet(FAILED, 3);
        assert!(!host.health.is_at_fault(&account.health));
        host.meet(FAILED, 9);
        assert_eq!(host.health.is_at_fault(&account.health), is_at_fault);
    }
}

#[test]
fn losses_that_a_page_overtook_count_once_a_row_follows() {
    let lost = Sign::Lost(Loss::Unanswered);
    // Each row has the losses before the page, how long after their end it was sent, and the row that is then borne.
    for (earlier, sent_after, borne) in [(5, None, 15), (19, None, 10), (5, Some(secs(1)), 20)] {
        let mut account = Patient::new();
        account.meet(lost, earlier);
        account.sent += 1;
        let mut page = account.ending(account.sent, Sign::Worked);
        if let Some(sent_after) = sent_after {
            page.now += sent_after + page.took;
        }
        account.health.note_attempt(page, false);

        account.meet(lost, borne - 1);
        assert_eq!(account.health.trouble(), None);
        account.meet(lost, 1);
        assert!(account.health.trouble().is_some(), "{earlier} {borne}");
    }
}
